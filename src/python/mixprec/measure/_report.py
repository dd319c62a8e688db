"""An audit as text, as JSON and as a file."""

import dataclasses
import json
import math
import os
import pathlib
from collections.abc import Callable
from typing import Any

from mixprec._errors import Error, shown
from mixprec.measure import _page
from mixprec.measure._findings import Findings


@dataclasses.dataclass(frozen=True, repr=False)
class AuditReport(Findings):
    """Prints as a short table, worst first. A notebook shows it with a plot."""

    def __repr__(self) -> str:
        rows = self.table(self.suspects[:10])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(f"{cell:{'<' if i < 4 else '>'}{widths[i]}}" for i, cell in enumerate(row))
            for row in rows
        ]
        return "\n".join(
            [shown(self.title), *self.summary(), *(["", *lines] if self.suspects else [])]
        )

    def to_json(self) -> str:
        """Every field. JSON has no infinity, so that is the string "inf"."""
        return json.dumps(_finite(dataclasses.asdict(self)), indent=1) + "\n"

    def to_html(self) -> str:
        """One page that loads nothing else."""
        return _page.page(self)

    def _repr_html_(self) -> str:
        return _page.fragment(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .json file, an .html page, or the plot of ranges as .svg, as the name says."""
        file = pathlib.Path(path)
        formats: dict[str, Callable[[], str]] = {
            ".json": self.to_json,
            ".html": self.to_html,
            ".svg": lambda: _page.picture(self),
        }
        render = formats.get(file.suffix.lower())
        if render is None:
            raise Error(f"{file.name!r} names no format; end it in one of {', '.join(formats)}")
        file.write_text(render(), encoding="utf-8")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
