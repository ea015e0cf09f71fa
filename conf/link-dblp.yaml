# Link prediction on SNAP's com-dblp, with 15% of the edges held out.
# Pass data.edges.path=com-dblp.ungraph.txt.gz
output: ../runs/link-dblp
task: {kind: link, val_share: 0.05, test_share: 0.1}
train: {epochs: 3}
