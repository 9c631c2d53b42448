"""``equiplug train``, at the path where MMDetection keeps it."""

import sys

from equiplug.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
