"""Run every stage that is not up to date: python run.py CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["run", *sys.argv[1:]])
