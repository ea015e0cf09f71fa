"""Search `tune.space`: python -m jobs.tune CONFIG [key=value ...]"""

import sys

from transgnn.cli import main

main(["tune", *sys.argv[1:]])
