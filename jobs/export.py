"""Run the export of embeddings and predictions: python export.py CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["export", *sys.argv[1:]])
