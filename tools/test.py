"""``equiplug test``, at the path where MMDetection keeps it."""

import sys

from equiplug.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
