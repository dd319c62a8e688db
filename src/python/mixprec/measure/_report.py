"""An audit as text, as JSON and as a file."""

import dataclasses
import json
import math
import os
import pathlib
from collections.abc import Callable
from typing import Any

from mixprec._errors import Error, shown
from mixprec._files import write_whole
from mixprec.measure import _page, _plots, _words
from mixprec.measure._findings import Findings


@dataclasses.dataclass(frozen=True, repr=False)
class AuditReport(Findings):
    """Prints as the verdict, the rules and the worst suspects. A notebook shows the page."""

    @property
    def headline(self) -> str:
        """The verdict, in one sentence."""
        return _words.headline(self)

    @property
    def is_sound(self) -> bool:
        """Nothing needs mending, and all of the policy was computed."""
        return _words.complaint(self) is None

    def __repr__(self) -> str:
        lines = [shown(self.title), self.headline]
        lines += [f"Add to the policy:\n{_words.rules_text(self)}"] * bool(self.rules)
        lines += [*_words.advice(self), *_words.scope(self)]
        return "\n".join([*lines, "", *self._table()] if self.suspects else lines)

    def _table(self) -> list[str]:
        columns = _words.VALUES
        rows = [["module", *(column.heading for column in columns)]]
        for one in map(self.modules.__getitem__, self.suspects[:10]):
            rows.append([_words.label(one.name), *(x.text(x.value(one)) for x in columns)])
        sides = ["<", *(">" if column.form else "<" for column in columns)]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        forms = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
        return ["  ".join(map(format, row, forms)) for row in rows]

    def to_json(self) -> str:
        """Every field, and the headline."""
        fields = {"headline": self.headline, **dataclasses.asdict(self)}
        return as_json(fields)

    def to_html(self) -> str:
        """One page that loads nothing else."""
        return _page.page(self)

    def _repr_html_(self) -> str:
        return _page.fragment(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .json file, an .html page, or the plot of ranges as .svg, as the name says."""
        file = pathlib.Path(path)
        render = FORMATS.get(file.suffix.lower())
        if render is None:
            raise Error(f"{file.name!r} names no format; end it in one of {', '.join(FORMATS)}")
        write_whole(file, render(self))


FORMATS: dict[str, Callable[[AuditReport], str]] = {
    ".json": AuditReport.to_json,
    ".html": AuditReport.to_html,
    ".svg": lambda report: _plots.ranges(report, stands_alone=True),
}


def as_json(fields: dict[str, Any]) -> str:
    """JSON has no infinity, so that is the string "inf"."""
    return json.dumps(_finite(fields), indent=1) + "\n"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_finite, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
