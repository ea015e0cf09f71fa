"""Run ingest and preprocessing: python preprocess.py CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["preprocess", *sys.argv[1:]])
