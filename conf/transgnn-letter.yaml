# TransGNN as Zhang et al. (arXiv 2308.14355) describe it, with none of our gentler choices.
# Pass data.nodes.path=... and data.edges.path=...
output: ../runs/transgnn-letter
data:
  nodes: {label: label, split: split}
samples: {k: 16, alpha: 0.5, similarity: dot, smoothing: sum, update: message}
encodings: {kinds: [hops, degree, pagerank]}
model:
  kind: transgnn
  gnn: sage
  order: alternate
  start: plain
  sample_states: fresh
loader: {fanout: [10, 10], draw: -1}
train: {consistency: 0, detach_last: false}
