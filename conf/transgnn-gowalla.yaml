# TransGNN on Gowalla. The settings were chosen on a validation split, whose edges now train too.
# Pass "data.edges.path=[train.txt, valid.txt]" and data.edges.test=test.txt
output: ../runs/transgnn-gowalla
task: {kind: recommendation, val_share: 0, item_length: 0.35}
model: {hidden: 128}
loader: {batch_size: 16384}
train: {epochs: 30, id_lr: 0.5}
