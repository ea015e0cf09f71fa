# GAT on tolokers: the residual model of Platonov et al. 2023, at an eighth of its width.
# Pass data.nodes.path=... and data.edges.path=...
output: ../runs/gat-tolokers
data:
  nodes: {label: label, split: split}
model:
  kind: gat
  hidden: 64
  heads: 4
  input_layer: true
  residual: true
  dropout: 0.2
  input_dropout: 0
  attention_dropout: 0
loader: {fanout: [15, 15, 15], batch_size: 1024}
train: {epochs: 60, patience: 15, lr: 0.01, weight_decay: 0, consistency: 0}
