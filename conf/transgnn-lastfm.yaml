# TransGNN on LastFM. The settings were chosen on a validation split, whose edges now train too.
# Pass data.edges.path=data1.txt and data.edges.test=test1.txt
output: ../runs/transgnn-lastfm
task: {kind: recommendation, temperature: 0.2, val_share: 0}
model: {kind: transgnn, order: first}
train: {epochs: 36}
