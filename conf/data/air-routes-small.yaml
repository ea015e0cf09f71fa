# The runway counts of 46 airports, from Kelvin Lawrence's GraphML file.
# Copy this file into the folder of those files.
output: run
data:
  path: air-routes-small-latest.graphml
  nodes: {label: runways}
task: {kind: regression}
