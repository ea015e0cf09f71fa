# Cora, from the pickles of Yang et al. 2016.
# Copy this file into the folder of those files.
output: run
data: {path: ind.cora.graph, allow_pickle: true}
