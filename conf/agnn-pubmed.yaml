# AGNN on PubMed, after Thekumparampil et al. 2018. The consistency loss is our addition.
# Pass data.nodes.path=... and data.edges.path=...
output: ../runs/agnn-pubmed
data:
  nodes: {label: label, split: split}
model:
  kind: agnn
  hidden: 32
  input_layer: false
  residual: false
  dropout: 0.5
  input_dropout: 0.6
  attention_dropout: 0
loader: {fanout: [-1, -1]}
train: {epochs: 200, patience: 100, lr: 0.01, weight_decay: 0.0015, consistency: 1}
