"""A search's curve of error against cost, in SVG."""

import math

from mixprec.measure._plots import BLUE, GRID, ORANGE, RED, STANDS_ALONE, text

_LEFT, _TOP, _WIDTH, _HEIGHT = 76, 34, 560, 300


class _Axis:
    """From values to pixels. It is logarithmic if they are positive and far apart."""

    def __init__(self, values: list[float], start: float, length: float) -> None:
        known = [x for x in values if math.isfinite(x)] or [0]
        least = min((x for x in known if x > max(known) * 1e-4), default=0)
        self.is_log = min(known) >= 0 and max(known) > 30 * least > 0
        self.start, self.length = start, length
        if self.is_log:
            powers = range(math.floor(math.log10(least)), math.ceil(math.log10(max(known))) + 1)
            self.ticks = [10.0**power for power in powers]
            self.low, self.high = float(powers[0]), float(powers[-1])
            return
        rough = (max(known) - min(known)) / 6 or 1
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * x for x in (1, 2, 5, 10) if unit * x >= rough)
        steps = range(math.floor(min(known) / step), math.floor(max(known) / step) + 2)
        self.ticks = [step * i for i in steps]
        self.low, self.high = self.ticks[0], self.ticks[-1]

    def __call__(self, value: float) -> float:
        place = math.log10(max(value, 1e-300)) if self.is_log else value
        share = min(max((place - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + self.length * share, 1)


def plot(
    points: list[tuple[float, float, bool]],
    chosen: tuple[float, float, tuple[float, float] | None],
    max_error: float | None,
    max_bits: float | None,
) -> str:
    """A point has its place, its error and whether that was measured. `chosen` has an interval."""
    place, error, interval = chosen
    x = _Axis([one[0] for one in points] + [max_bits or place], _LEFT, _WIDTH)
    y = _Axis([one[1] for one in points] + [max_error or error], _TOP + _HEIGHT, -_HEIGHT)
    bottom, middle = _TOP + _HEIGHT, _TOP + _HEIGHT / 2
    legend = {"— predicted": BLUE, "● measured": BLUE, "● the result": RED, "— the budget": ORANGE}
    keys = "".join(f'<tspan dx="16" fill="{c}">{words}</tspan>' for words, c in legend.items())
    across = "mean bits of a weight" if max_bits else "time, as a share of the top rung's"
    parts = [
        f'<text x="{_LEFT - 16}" y="16">{keys}</text>',
        text(_LEFT + _WIDTH / 2, bottom + 38, across, "middle"),
        text(14, middle, "error", "middle", f' transform="rotate(-90 14 {middle})"'),
    ]
    for tick in y.ticks:
        parts.append(f'<path d="M{_LEFT} {y(tick)}h{_WIDTH}" stroke="{GRID}"/>')
        parts.append(text(_LEFT - 6, y(tick) + 4, f"{tick:.3g}", "end"))
    parts += [text(x(tick), bottom + 18, f"{tick:.3g}", "middle") for tick in x.ticks]
    limit = (
        f"M{x(max_bits)} {_TOP}v{_HEIGHT}" if max_bits else f"M{_LEFT} {y(max_error or 0)}h{_WIDTH}"
    )
    line = " ".join(f"{x(a)},{y(b)}" for a, b, is_measured in points if not is_measured)
    parts.append(f'<path d="{limit}" stroke="{ORANGE}"/>')
    parts.append(f'<polyline points="{line}" fill="none" stroke="{BLUE}" stroke-width="2"/>')
    dots = [(a, b, BLUE) for a, b, is_measured in points if is_measured] + [(place, error, RED)]
    parts += [f'<circle cx="{x(a)}" cy="{y(b)}" r="4" fill="{colour}"/>' for a, b, colour in dots]
    if interval is not None:
        parts.append(f'<path d="M{x(place)} {y(interval[0])}V{y(interval[1])}" stroke="{RED}"/>')
    return (
        f'<svg width="660" viewBox="0 0 660 {bottom + 46}" role="img" '
        f'aria-label="error against {across}"{STANDS_ALONE}>{"".join(parts)}</svg>\n'
    )
