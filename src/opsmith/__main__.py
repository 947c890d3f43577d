"""`python -m opsmith`, the same as the `opsmith` command."""

from opsmith.cli import main

main()
