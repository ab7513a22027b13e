"""``python -m lightning_data`` is the command ``lightning-data``."""

import sys

from lightning_data.cli import main

if __name__ == "__main__":
    sys.exit(main())
