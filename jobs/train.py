"""Train a model: python -m jobs.train CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["train", *sys.argv[1:]])
