"""An audit as HTML, with plots in SVG and no script."""

import math
from html import escape

from mixprec._errors import shown
from mixprec.measure._findings import Findings, ModuleFinding

_STYLE = """
.mixprec { font: 14px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 1000px; margin: auto; padding: 8px 20px; overflow-x: auto }
.mixprec svg { display: block; width: 100%; font-size: 12px }
.mixprec table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;
  white-space: nowrap }
.mixprec :is(td, th) { padding: 3px 8px; text-align: right; border-bottom: 1px solid #e3e7ec }
.mixprec :is(td, th):nth-child(-n+4) { text-align: left }
.mixprec :is(.overflows, .underflows, .inexact) { color: #c22f25; font-weight: 600 }
.mixprec .victim { color: #77808c }
.mixprec summary { cursor: pointer; margin: 12px 0 }
"""
_RED, _BLUE, _ORANGE, _GREY = "#c22f25", "#2a6fbb", "#d98a00", "#9aa3ae"
_LEFT, _WIDTH, _TOP, _HEIGHT = 52, 930, 30, 170


class _Plot:
    """Modules from left to right, on a logarithmic axis. Infinity is drawn at the top."""

    def __init__(self, count: int, values: list[float], legend: dict[str, str]) -> None:
        powers = [math.log10(value) for value in values if 0 < value < math.inf] or [0]
        self.low, self.high = math.floor(min(powers)), math.ceil(max(powers) + 0.3)
        self.step = _WIDTH / max(count, 1)
        keys = "".join(f'<tspan dx="16" fill="{c}">● {text}</tspan>' for text, c in legend.items())
        self.parts = [f'<text x="{_LEFT - 16}" y="14">{keys}</text>']
        for power in range(self.low, self.high + 1, math.ceil((self.high - self.low) / 7)):
            self.rule(10.0**power, "#e3e7ec")
            y = self.y(10.0**power) + 4
            self.parts.append(
                f'<text x="{_LEFT - 6}" y="{y:.1f}" text-anchor="end">1e{power}</text>'
            )

    def y(self, value: float) -> float:
        power = min(max(math.log10(value), self.low), self.high) if value > 0 else self.low
        return _TOP + _HEIGHT * (self.high - power) / (self.high - self.low)

    def rule(self, value: float, colour: str) -> None:
        self.parts.append(f'<path d="M{_LEFT} {self.y(value):.1f}h{_WIDTH}" stroke="{colour}"/>')

    def mark(self, i: int, low: float, high: float, colour: str, name: str) -> None:
        """A bar, or a dot if its ends are equal."""
        self.parts.append(
            f'<path d="M{_LEFT + (i + 0.5) * self.step:.1f} {self.y(low):.1f}V{self.y(high):.1f}" '
            f'stroke="{colour}" stroke-width="{min(max(0.7 * self.step, 2), 7):.1f}" '
            f'stroke-linecap="round"><title>{escape(shown(name))}: {high:.3g}</title></path>'
        )

    def svg(self, label: str) -> str:
        return (
            f'<h3>{label}</h3><svg viewBox="0 0 990 226" role="img" aria-label="{label}">'
            f'{"".join(self.parts)}<text x="{_LEFT}" y="222">input</text>'
            '<text x="982" y="222" text-anchor="end">output</text></svg>'
        )


def _ranges(modules: list[ModuleFinding]) -> str:
    limit = min((one.limit for one in modules), default=math.inf)
    values = [value for one in modules for value in (max(one.smallest, 1e-10), one.largest)]
    legend = {"16-bit values": _BLUE, "wider values": _GREY, "too large for the dtype": _RED}
    shows_limit = limit < 1e9  # bfloat16's would squash the plot.
    legend |= {f"the limit, {limit:.0f}": _ORANGE} if shows_limit else {}
    plot = _Plot(len(modules), values + [limit] * shows_limit, legend)
    for i, one in enumerate(modules):
        colour = _RED if one.overflow else _BLUE if one.dtype.endswith("16") else _GREY
        plot.mark(i, one.smallest, one.largest, colour, one.name)
    if shows_limit:
        plot.rule(limit, _ORANGE)
    return plot.svg("Range of each module&#39;s values")


def _errors(modules: list[ModuleFinding]) -> str:
    points = [
        (i, error, colour, one.name)
        for i, one in enumerate(modules)
        for error, colour in (
            (one.error_so_far, _GREY if one.error_so_far == math.inf else _ORANGE),
            (one.own_error, _RED if one.own_error == math.inf else _BLUE),
        )
        if error and error > 1e-7
    ]
    legend = {"own error": _BLUE, "error so far": _ORANGE, "overflows": _RED, "not finite": _GREY}
    plot = _Plot(len(modules), [error for _, error, _, _ in points], legend)
    for i, error, colour, name in sorted(points, key=lambda point: point[2] == _RED):
        plot.mark(i, error, error, colour, name)
    return plot.svg("Relative error")


def _table(report: Findings, names: list[str]) -> str:
    head, *rows = report.table(names)
    lines = ["<table><tr>", *(f"<th>{cell}</th>" for cell in head), "</tr>"]
    for row in rows:
        lines += [
            f'\n<tr class="{row[1]}">',
            *(f"<td>{escape(cell)}</td>" for cell in row),
            "</tr>",
        ]
    return "".join(lines) + "</table>"


def fragment(report: Findings) -> str:
    modules = list(report.modules.values())
    return (
        f'<div class="mixprec"><style>{_STYLE}</style><h2>{escape(shown(report.title))}</h2>\n'
        f"<p>{escape(' '.join(report.summary()))}</p>\n{_ranges(modules)}\n{_errors(modules)}\n"
        f"<h3>Suspects, worst first</h3>{_table(report, report.suspects[:10])}\n"
        f"<details><summary>All {len(modules)} modules</summary>"
        f"{_table(report, list(report.modules))}</details></div>"
    )


def picture(report: Findings) -> str:
    """The plot of the ranges, as a file of its own."""
    plot = _ranges(list(report.modules.values())).partition("</h3>")[2]
    style = "background: #fff; font: 12px sans-serif"
    return plot.replace("<svg", f'<svg xmlns="http://www.w3.org/2000/svg" style="{style}"') + "\n"


def page(report: Findings) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(shown(report.title))}</title>\n{fragment(report)}</html>\n"
    )
