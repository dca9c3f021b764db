"""`python -m relaxmpi` is the `relaxmpi` command."""

from relaxmpi.cli.main import main

main()
