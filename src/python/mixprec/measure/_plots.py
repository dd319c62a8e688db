"""An audit's plots, in SVG. The modules go from left to right, in the order of the run."""

import math
import re
from html import escape

from mixprec.measure._findings import Findings, ModuleFinding
from mixprec.measure._words import label

RED, BLUE, ORANGE, GREY, GRID = "#c22f25", "#2a6fbb", "#b36b00", "#8a94a0", "#e3e7ec"
STANDS_ALONE = ' xmlns="http://www.w3.org/2000/svg" style="background: #fff; font: 12px sans-serif"'
_LEFT, _WIDTH, _HEIGHT, _LINE = 66, 916, 170, 15
_MOST_CULPRITS, _MOST_TICKS = 4, 8
_LETTER = 7  # About the width of one.


def text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def _short(name: str, most: int) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]


class _Plot:
    """Its other axis is logarithmic. Infinity is drawn at the top."""

    def __init__(self, report: Findings, values: list[float], legend: dict[str, str]) -> None:
        self.names = list(report.modules)
        self.culprits = report.to_mend[:_MOST_CULPRITS]
        self.top = 30 + _LINE * len(self.culprits)
        powers = [math.log10(value) for value in values if 0 < value < math.inf] or [0]
        self.low, self.high = math.floor(min(powers)), math.ceil(max(powers) + 0.3)
        self.step = _WIDTH / max(len(self.names), 1)
        keys = "".join(f'<tspan dx="16" fill="{c}">● {key}</tspan>' for key, c in legend.items())
        self.parts = [f'<text x="{_LEFT - 16}" y="14">{keys}</text>']
        for power in range(self.low, self.high + 1, math.ceil((self.high - self.low) / 7)):
            self.rule(10.0**power, GRID)
            self.parts.append(text(_LEFT - 6, self.y(10.0**power) + 4, f"1e{power}", "end"))

    def x(self, position: int) -> float:
        return _LEFT + (position + 0.5) * self.step

    def y(self, value: float) -> float:
        power = min(max(math.log10(value), self.low), self.high) if value > 0 else self.low
        return self.top + _HEIGHT * (self.high - power) / (self.high - self.low)

    def rule(self, value: float, colour: str) -> None:
        self.parts.append(f'<path d="M{_LEFT} {self.y(value):.1f}h{_WIDTH}" stroke="{colour}"/>')

    def mark(self, i: int, low: float, high: float, colour: str) -> None:
        """A bar, or a dot if its ends are equal."""
        width = min(max(0.7 * self.step, 3 if colour == RED or low == high else 1), 7)
        self.parts.append(
            f'<path d="M{self.x(i):.1f} {self.y(low):.1f}V{self.y(high):.1f}" stroke="{colour}" '
            f'stroke-width="{width:.1f}" stroke-linecap="round">'
            f"<title>{escape(label(self.names[i]))}: {high:.3g}</title></path>"
        )

    def _culprits(self) -> list[str]:
        """Each name has a line of its own, on the side on which no lower line crosses it."""
        parts, positions = [], [self.names.index(name) for name in self.culprits]
        for row, i in enumerate(sorted(positions, key=lambda i: -abs(i - len(self.names) / 2))):
            x, y = self.x(i), 32 + _LINE * row
            side, anchor = (1, "start") if x < _LEFT + _WIDTH / 2 else (-1, "end")
            name = _short(label(self.names[i]), 60)
            parts += [
                f'<path d="M{x:.1f} {y - 10}V{self.top + _HEIGHT}" stroke="{RED}" '
                'stroke-dasharray="2 3"/>',
                text(x + 4 * side, y, name, anchor, f' fill="{RED}" class="culprit"'),
            ]
        return parts

    def _ticks(self) -> list[str]:
        """Where a numbered block starts, or else any module."""
        blocks = dict[str, int]()
        for i, name in enumerate(self.names):
            if found := re.match(r"(.*?\.)??\d+(?=\.|$)", name):
                blocks.setdefault(found[0], i)
        starts = blocks if len(blocks) > 1 else {name: i for i, name in enumerate(self.names)}
        parts, free, bottom = [], 0.0, self.top + _HEIGHT
        for name, i in starts.items():
            x, words = self.x(i), _short(label(name), 24)
            if x >= free and x + _LETTER * len(words) < _LEFT + _WIDTH + 8:
                parts.append(f'<path d="M{x:.1f} {bottom}v6" stroke="{GREY}"/>')
                parts.append(text(x, bottom + 18, words))
                free = x + max(_LETTER * len(words) + 12, _WIDTH / _MOST_TICKS)
        return parts

    def svg(self, quantity: str, stands_alone: bool = False) -> str:
        bottom, middle = self.top + _HEIGHT, self.top + _HEIGHT / 2
        axes = [
            text(14, middle, quantity, "middle", f' transform="rotate(-90 14 {middle})"'),
            text(_LEFT + _WIDTH / 2, bottom + 38, "modules, from input to output", "middle"),
        ]
        return (
            f'<svg viewBox="0 0 990 {bottom + 46}" role="img" aria-label="{quantity}"'
            f"{STANDS_ALONE * stands_alone}>"
            f"{''.join([*self._culprits(), *self.parts, *self._ticks(), *axes])}</svg>\n"
        )


def _colour_of_range(one: ModuleFinding) -> str:
    if one.verdict in ("overflows", "at_risk"):
        return RED
    return GREY if one.dtype in ("float32", "float64") else BLUE


def ranges(report: Findings, stands_alone: bool = False) -> str:
    modules = list(report.modules.values())
    limit = min((one.limit for one in modules), default=math.inf)
    values = [value for one in modules for value in (max(one.smallest, 1e-10), one.largest)]
    legend = {"narrow values": BLUE, "wide values": GREY, "overflows or at risk": RED}
    shows_limit = limit < 1e9  # bfloat16's would squash the plot.
    legend |= {f"the limit, {limit:,.0f}": ORANGE} if shows_limit else {}
    plot = _Plot(report, values + [limit] * shows_limit, legend)
    for i, one in sorted(enumerate(modules), key=lambda x: _colour_of_range(x[1]) == RED):
        plot.mark(i, one.smallest, one.largest, _colour_of_range(one))
    if shows_limit:
        plot.rule(limit, ORANGE)
    return plot.svg("magnitude of values", stands_alone)


def errors(report: Findings) -> str:
    to_mend = set(report.to_mend)
    points = [
        (i, value, colour)
        for i, one in enumerate(report.modules.values())
        for value, colour in (
            (one.error_so_far, GREY if one.error_so_far == math.inf else ORANGE),
            (one.share, RED if one.name in to_mend else BLUE),
        )
        if value and value > 1e-7
    ]
    legend = {"share of the output's error": BLUE, "to mend": RED}
    legend |= {"relative error so far": ORANGE, "not finite": GREY}
    plot = _Plot(report, [value for _, value, _ in points], legend)
    for i, value, colour in sorted(points, key=lambda point: point[2] == RED):
        plot.mark(i, value, value, colour)
    return plot.svg("share, or relative error")
