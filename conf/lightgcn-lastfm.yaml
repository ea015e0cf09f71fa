# LightGCN on LastFM. The epochs were chosen on a validation split, whose edges now train too.
# Pass data.edges.path=data1.txt and data.edges.test=test1.txt
output: ../runs/lightgcn-lastfm
task: {kind: recommendation, temperature: 0.2, val_share: 0}
model: {kind: lightgcn}
train: {epochs: 36}
