"""`python -m softcommittee`."""

from .interface.cli import main

main()
