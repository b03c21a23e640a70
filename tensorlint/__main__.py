"""`python -m tensorlint`."""

import os
import sys

from tensorlint.cli import main

if __name__ == "__main__":
    if sys.argv[1:2] == ["server"] and os.getcwd() != os.path.dirname(os.path.dirname(__file__)):
        # An editor starts it in the user's project, whose `random.py` must not be imported.
        sys.path[:] = [folder for folder in sys.path if folder != os.getcwd()]
    sys.exit(main())
