# Minesweeper (Platonov et al. 2023), with the fourth of its ten splits.
# Copy this file into the folder of those files.
output: run
data: {path: minesweeper.npz, split: 3}
