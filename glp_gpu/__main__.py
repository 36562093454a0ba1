"""`python -m glp_gpu` is `glp-gpu`."""

import sys

from glp_gpu.cli import main

if __name__ == "__main__":
    sys.exit(main())
