"""Run training: python train.py CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["train", *sys.argv[1:]])
