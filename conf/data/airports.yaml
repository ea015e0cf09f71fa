# Activity of US airports (Ribeiro et al. 2017).
# Copy this file into the folder of those files.
output: run
data:
  nodes: {path: labels-usa-airports.txt, label: label}
  edges: {path: usa-airports.edgelist}
