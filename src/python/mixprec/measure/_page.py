"""An audit as one page of HTML."""

import collections
import json
import math
import re
from html import escape
from importlib import resources

from mixprec._errors import shown
from mixprec.measure import _plots, _words
from mixprec.measure._findings import Findings, ModuleFinding
from mixprec.measure._words import Column

_MOST_SUSPECTS = 10


def _cell(column: Column, value: str | float | None) -> str:
    text = escape(column.text(value))
    if not column.form:
        return f"<td>{text.replace('_', '_<wbr>')}</td>"
    key = -1 if value is None else 1e308 if value == math.inf else value
    return f'<td class="number" data-key="{key:.6g}">{text}</td>'


def _name(text: str) -> str:
    """It can break after a dot."""
    return escape(text).replace(".", ".<wbr>")


def _row(one: ModuleFinding, columns: list[Column], with_rule: bool = False) -> str:
    cells = "".join(_cell(column, column.value(one)) for column in columns)
    name = _name(_words.label(one.name))
    if with_rule and one.rule is not None:
        name += f"<code>{_name(json.dumps(one.rule))}</code>"
    return f'<tr class="{one.verdict}"><td>{name}</td>{cells}</tr>\n'


def _group(pattern: str, members: list[ModuleFinding], columns: list[Column]) -> str:
    """Its first row has the sum of their shares, and otherwise the worst of each column."""
    rows = "".join(_row(one, columns) for one in members)
    if len(members) == 1:
        return f"<tbody>{rows}</tbody>"
    worst = max(
        members, key=lambda x: (x.verdict not in ("fine", "victim"), x.verdict != "fine", x.share)
    )
    cells = ""
    for column in columns:
        value = column.value(worst)
        numbers = [x for x in map(column.value, members) if isinstance(x, int | float)]
        if numbers:
            value = min(sum(numbers), 1) if column.heading == "share" else max(numbers)
        cells += _cell(column, value)
    text = f"{_name(shown(pattern))} &times;&nbsp;{len(members)}"
    name = f'<button aria-expanded="false">{text}</button>'
    return f'<tbody><tr class="group {worst.verdict}"><td>{name}</td>{cells}</tr>\n{rows}</tbody>'


def _table(columns: list[Column], bodies: str) -> str:
    headings = "".join(
        f'<th{" class=number" * bool(x.form)} title="{escape(x.meaning)}">'
        f"<button>{x.heading}</button></th>"
        for x in [Column("module", "Its name", lambda one: one.name), *columns]
    )
    return f'<div class="wide"><table><thead><tr>{headings}</tr></thead>\n{bodies}</table></div>'


def _grouped(title: str, modules: list[ModuleFinding], columns: list[Column]) -> str:
    """Modules whose names differ only in their numbers are one group."""
    groups = collections.defaultdict(list)
    for one in modules:
        groups[re.sub(r"(?<![^.])\d+(?![^.])", "*", one.name)].append(one)
    bodies = "".join(_group(pattern, members, columns) for pattern, members in groups.items())
    return (
        f'<section><h3>{title}</h3><input type="search" aria-label="Filter" '
        f'placeholder="Filter by name, verdict, op or dtype">{_table(columns, bodies)}</section>'
    )


def _paragraph(lines: list[str]) -> str:
    return f"<p>{escape(' '.join(lines))}</p>" if lines else ""


def fragment(report: Findings) -> str:
    style, script = (
        resources.files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.css", "page.js")
    )
    modules = list(report.modules.values())
    is_fine = not report.to_mend and report.error <= report.max_error
    parts = [
        f"<h2>{escape(shown(report.title))}</h2>",
        f'<p class="headline{" bad" * (not is_fine)}">{escape(_words.headline(report))}</p>',
    ]
    if report.rules:
        parts.append(f"<p>Add to the policy:</p><pre>{escape(_words.rules_text(report))}</pre>")
    parts.append(_paragraph(_words.advice(report)))
    parts.append(f"<ul>{''.join(f'<li>{escape(x)}</li>' for x in _words.scope(report))}</ul>")
    if report.suspects:
        suspects = [report.modules[name] for name in report.suspects[:_MOST_SUSPECTS]]
        rows = "".join(f"<tbody>{_row(one, _words.VALUES, True)}</tbody>" for one in suspects)
        parts.append(
            f"<section><h3>Suspects, worst first</h3>{_table(_words.VALUES, rows)}</section>"
        )
    parts += [f"<h3>Ranges</h3>{_plots.ranges(report)}", f"<h3>Errors</h3>{_plots.errors(report)}"]
    parts.append(_grouped(f"All {len(modules):,} modules", modules, _words.VALUES))
    if training := [one for one in modules if one.gradient or one.lost_updates is not None]:
        parts.append(_grouped("Gradients and updates", training, _words.GRADIENTS))
    body = "\n".join(parts)
    return f'<div class="mixprec"><style>{style}</style>{body}<script>{script}</script></div>'


def page(report: Findings) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(shown(report.title))}</title>\n{fragment(report)}</html>\n"
    )
