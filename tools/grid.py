"""Runs a grid of models, data sets and seeds; see ``--help``."""

from equiplug.cli.grid import main

if __name__ == "__main__":
    main()
