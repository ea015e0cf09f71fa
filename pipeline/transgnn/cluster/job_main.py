"""The entry point of a submitted job, which travels in one folder with the job's config."""

import sys
from pathlib import Path

if __name__ == "__main__":
    from transgnn.cli import main

    main([sys.argv[1], str(Path(__file__).with_name("config.yaml"))])
