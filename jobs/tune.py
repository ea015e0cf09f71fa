"""Run a search over `tune.space`: python tune.py CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["tune", *sys.argv[1:]])
