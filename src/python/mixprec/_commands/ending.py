"""What a command tells its user."""

import dataclasses
import re
from typing import Any

from mixprec._errors import shown
from mixprec.measure._report import as_json

_ADVICE_FOR_PYTHON = re.compile(r"(?: [A-Z]|; )[^.;]*\b\w+=[^.]*(?=\.$)")
"""The end of a note that names an argument of the Python calls."""


@dataclasses.dataclass
class Ending:
    ok: bool = True
    verdict: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    data: str | None = None
    files: list[str] = dataclasses.field(default_factory=list)
    next: str | None = None
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    """More keys for JSON."""

    def add_notes(self, *notes: str) -> None:
        for note in notes:
            line = _ADVICE_FOR_PYTHON.sub("", note).rstrip(".") + "."
            self.notes += [] if line in self.notes else [line]

    def to_json(self) -> str:
        return as_json({k: x for k, x in vars(self).items() if k != "details"} | self.details)

    def to_text(self) -> str:
        lines = [self.verdict, *self.notes, f"Data: {self.data or 'none'}"]
        lines.append(f"Wrote: {', '.join(self.files) or 'nothing'}")
        if self.next is not None:
            lines.append(f"Next: {self.next}")
        return "".join(f"{shown(line)}\n" for line in lines)
