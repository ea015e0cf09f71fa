# Functions of proteins (Grover and Leskovec 2016).
# Copy this file into the folder of those files.
output: run
data:
  nodes: {path: node2vec_PPI_labels.txt, format: lists}
  edges: {path: node2vec_PPI.edgelist, weight: 3}
task: {class_weights: balanced}
