# Wikipedia articles' traffic (Rozemberczki et al. 2021).
# Copy this file into the folder of those files.
output: run
data:
  nodes: {path: chameleon_target.csv, label: target, feature_files: chameleon.json}
  edges: {path: chameleon_edges.csv}
task: {kind: regression, log_scale: true}
