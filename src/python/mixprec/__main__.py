"""The `mixprec` command, which is a program inside the package."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    """Becomes that program."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would too.
    program = os.path.join(os.path.dirname(__file__), "bin", "mixprec")
    os.execv(program, ["mixprec", *sys.argv[1:]])


if __name__ == "__main__":
    main()
