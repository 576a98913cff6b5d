"""The bars of the yield, skip-reason and difficulty plots. `partials/bars.html` draws them as SVG."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Bar:
    code: str
    count: int
    length: float
    """`count` as a percentage of the largest count."""
    share: float
    """`count` as a percentage of the total."""
    start: float
    """The sum of the preceding bars' `share`: the offset in a stacked bar."""
    url: str


def compute_bars(counts: Mapping[str, int], get_url: Callable[[str], str] = lambda code: "") -> list[Bar]:
    """Return one bar per key of `counts`, or an empty list if the total is 0."""
    total, max_count = sum(counts.values()), max(counts.values(), default=0)
    bars, cumulative_count = [], 0
    for code, count in counts.items() if total else ():
        bars.append(
            Bar(
                code, count, 100 * count / max_count, 100 * count / total, 100 * cumulative_count / total, get_url(code)
            )
        )
        cumulative_count += count
    return bars


def compute_skip_bars(counts: Mapping[str, int], get_url: Callable[[str], str] = lambda code: "") -> list[Bar]:
    return compute_bars(dict(sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))), get_url)
