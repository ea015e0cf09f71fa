"""Export embeddings and predictions: python -m jobs.export CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["export", *sys.argv[1:]])
