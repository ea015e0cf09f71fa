"""`python -m transgnn` is the `transgnn` command."""

from transgnn.cli import main

main()
