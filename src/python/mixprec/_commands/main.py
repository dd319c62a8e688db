"""Running a command, and printing how it ended."""

import contextlib
import logging
import os
import signal
import sys
import warnings

from mixprec._commands.ending import Ending
from mixprec._commands.exporting import export
from mixprec._commands.job import Job
from mixprec._commands.measuring import audit, tune
from mixprec._commands.options import Options, parse
from mixprec._errors import Error, PolicyWarning, shown
from mixprec.measure._progress import Progress
from mixprec.measure._report import as_json


def main(command: str, words: list[str]) -> int:
    options = parse(command, words)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that drafts are removed.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        ending = _run(options)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        cause = describe(error)
        print(f"mixprec: error: {cause}", file=sys.stderr)
        print(as_json({"error": cause}) if options.json else "", end="")
        return 1
    print(ending.to_json() if options.json else ending.to_text(), end="")
    return 0 if ending.ok else 1


def describe(error: Exception) -> str:
    """In one line."""
    line = " ".join(str(error).strip().partition("\n\n")[0].split())
    if not isinstance(error, Error | OSError | ImportError):
        line = f"{type(error).__name__}: {line[:400]} (PYTHONDEVMODE=1 shows where)"
    return shown(line)


def _run(options: Options) -> Ending:
    """The libraries' own chatter is kept out. mixprec's warnings become notes."""
    logging.disable(logging.WARNING)
    if not options.trust_remote_code:
        os.environ["USE_HUB_KERNELS"] = "0"
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(sys.stderr),
        Progress(True) as progress,
    ):
        warnings.simplefilter("always", PolicyWarning)
        job = Job(options, progress)
        {"audit": audit, "tune": tune, "export": export}[options.command](job)
    for line in (str(one.message) for one in caught if one.category is PolicyWarning):
        if line not in job.ending.notes:
            job.ending.add_notes(f"A warning: {line}.")
    return job.ending
