# Airports' runway counts, from Kelvin Lawrence's Neptune files.
# Copy this file into the folder of those files.
output: run
data:
  nodes: {path: air-routes-latest-nodes.csv, label: runways}
  edges: {path: air-routes-latest-edges.csv}
  directed: true
  reverse: true
task: {kind: regression}
