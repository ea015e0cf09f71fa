# For a plain `ray job submit`, run from the root of a checkout:
#   ray job submit --runtime-env jobs/runtime-env.yaml -- python -m jobs.run s3://BUCKET/config.yaml
# Only code is uploaded. The config, the inputs and the output must be on shared storage.
py_modules: [pipeline/transgnn, jobs]
excludes: [__pycache__]
