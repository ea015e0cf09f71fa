"""Ingest and preprocess: python -m jobs.preprocess CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["preprocess", *sys.argv[1:]])
