"""Run every stage that is not up to date: python -m jobs.run CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["run", *sys.argv[1:]])
