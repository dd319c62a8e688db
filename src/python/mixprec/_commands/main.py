"""Running a command, and printing how it ended."""

import contextlib
import logging
import os
import re
import signal
import sys
import warnings

from mixprec._commands.actions import Ending, Run
from mixprec._commands.options import Options, parse
from mixprec._errors import Error, PolicyWarning, shown
from mixprec.measure._progress import Progress
from mixprec.measure._report import as_json

_ADVICE_FOR_PYTHON = re.compile(r" [A-Z][^.]*\b\w+=[^.]*\.$")


def main(command: str, words: list[str]) -> int:
    options = parse(command, words)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that drafts are removed.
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
    print(_as_json(ending) if options.json else _as_text(ending), end="")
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
        run = Run(options, progress)
        getattr(run, options.command)()
    notes = run.ending.notes
    for line in (str(one.message) for one in caught if one.category is PolicyWarning):
        if not any(line in note for note in notes):
            notes.append(f"A warning: {line}.")
    notes[:] = [_ADVICE_FOR_PYTHON.sub("", note) for note in notes]
    return run.ending


def _as_json(ending: Ending) -> str:
    return as_json({k: x for k, x in vars(ending).items() if k != "details"} | ending.details)


def _as_text(ending: Ending) -> str:
    lines = [ending.verdict, *ending.notes, f"Data: {ending.data or 'none'}"]
    lines.append(f"Wrote: {', '.join(ending.files) or 'nothing'}")
    if ending.next is not None:
        lines.append(f"Next: {ending.next}")
    return "".join(f"{shown(line)}\n" for line in lines)
