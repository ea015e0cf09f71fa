# Embeddings of Cora without its labels, by the defaults.
# Pass data.nodes.path=... and data.edges.path=...
output: ../runs/embedding-cora
data:
  nodes: {features: features}
task: {kind: embedding}
