# TransGNN on Gowalla, untuned. Every edge trains, and the last epoch is kept.
# Pass "data.edges.path=[train.txt, valid.txt]" and data.edges.test=test.txt
output: ../runs/transgnn-gowalla
task: {kind: recommendation, val_share: 0}
loader: {batch_size: 16384}
train: {epochs: 12, id_lr: 0.5}
