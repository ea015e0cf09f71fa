# The image of every node. From the root of a checkout:
#   docker build -f jobs/Dockerfile --target cpu -t transgnn:cpu .
#   docker build -f jobs/Dockerfile --target gpu -t transgnn:gpu .
FROM python:3.11-slim AS base
# KubeRay's probes call wget, and at run time Triton compiles its launchers with gcc and Python.h.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray
ENV PIP_NO_CACHE_DIR=1 RAY_USAGE_STATS_ENABLED=0
WORKDIR /opt/transgnn
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY conf conf
COPY pipeline pipeline
COPY jobs/*.py jobs/
COPY scripts/install scripts/

FROM base AS cpu
# To leave out torch's CUDA libraries, pass the index of its CPU builds with --build-arg.
ARG PIP_EXTRA_INDEX_URL
RUN pip install --constraint constraints.txt ".[s3,postgres,serve]"
USER 1000

FROM base AS gpu
RUN python scripts/install --faiss gpu --extra s3 --extra postgres --extra serve --constraint constraints.txt \
    && python -c 'import triton' \
    && echo '#include <Python.h>' | gcc -fsyntax-only -x c \
        -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" -
# GKE mounts the driver there, and does not tell the linker.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    PATH=/usr/local/nvidia/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
