# Embeddings of co-authors (Newman 2006).
# Copy this file into the folder of those files.
output: run
data: {path: netscience.mtx}
