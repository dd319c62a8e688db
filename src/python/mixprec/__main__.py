"""The `mixprec` command. All but those that run a model are a program inside the package."""

import os
import signal
import sys
from typing import NoReturn

from mixprec._commands import COMMANDS


def main() -> NoReturn:
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        from mixprec._commands.main import main as run

        sys.exit(run(sys.argv[1], sys.argv[2:]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would too.
    program = os.path.join(os.path.dirname(__file__), "bin", "mixprec")
    os.execv(program, ["mixprec", *sys.argv[1:]])


if __name__ == "__main__":
    main()
