# Facebook pages (Rozemberczki et al. 2021).
# Copy this file into the folder of those files.
output: run
data:
  nodes: {path: facebook_target.csv, label: page_type, feature_files: facebook.json}
  edges: {path: facebook_edges.csv}
