"""See from a measure's values that it has a floor, a ceiling or only a few values."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from centile.arrays import Array, sorted_quantiles
from centile.data.regions import is_anatomy
from centile.terms.support import supported

MIN_AT_AN_END, MIN_SHARE_AT_AN_END = 5, 0.02
MISSED_BEYOND = 12
"""An end is a bound if the counts, going on as they do, would put this many people past it."""
FEW_STEPS, MANY_STEPS = 40, 300
"""Whole numbers are a short scale within the first range; or the second, if they reach a bound."""
MIN_OFF_THE_MODE, MIN_SHARE_OFF_THE_MODE = 15, 0.05
NATURAL_CEILINGS = (1.0, 100.0)
SCREENED_ROWS = 1_000


class Seen(NamedTuple):
    low: float = -np.inf
    high: float = np.inf
    step: float = 0.0
    at_low: float = 0.0
    at_high: float = 0.0
    """The shares of people at the two bounds."""
    distinct: int = 0
    hurdle: bool = False
    """Whether having none at all, as of a lesion, is a matter apart from how much."""

    @property
    def anything(self) -> bool:
        return bool(self.step or np.isfinite([self.low, self.high]).any())

    def in_words(self) -> str:
        words = ["whole numbers" if self.step == 1 else f"steps of {self.step:g}"] * bool(self.step)
        ends = ("floor", self.low, self.at_low), ("ceiling", self.high, self.at_high)
        for name, end, share in ends:
            if np.isfinite(end):
                words.append(
                    f"a {name} of {end:g}" + f" ({share:.0%} are at it)" * (share >= 0.005)
                )
        return ", ".join(words)


def worth_a_look(y: Array) -> Array:
    """For each column of a sample of rows. It is quick, and passes over continuous measures."""
    ordered = np.sort(y.T, axis=1)
    low, _, median, _, high = quantiles = sorted_quantiles(ordered, [0.03, 0.1, 0.5, 0.9, 0.97]).T
    run = max(len(y) // 250, 1) + 2
    tied = (ordered[:, run:] == ordered[:, :-run]) & (
        (ordered[:, run:] <= low[:, None]) | (ordered[:, run:] >= high[:, None])
    )
    whole = (quantiles % 1 == 0).any(axis=0) & (high - low <= MANY_STEPS)
    crowded = [(high <= top) & (top - high < high - median) for top in NATURAL_CEILINGS]
    return np.asarray(tied.any(axis=1) | whole | np.any(crowded, axis=0))


def see(y: Array, name: str, declared: tuple[float, float] | None = None) -> Seen:
    """Ordinary rounding, and a filler such as 0 for a region that was not found, are nothing."""
    low, high = declared or (-np.inf, np.inf)
    y = np.sort(y[(y >= low) & (y <= high)])
    values, counts = np.unique(y, return_counts=True)
    # A few slips, such as 999, must not hide the ends or the scale.
    gaps = np.diff(values)
    if len(gaps) > 1 and gaps.max() > max((y[-len(y) // 20] - y[len(y) // 20]) / 2, 8 * gaps.min()):
        usual = supported(values, counts[None], is_age=False)[0]
        if counts[~usual].sum() <= 0.03 * len(y):
            values, counts = values[usual], counts[usual]
    n = int(counts.sum())
    varied = n - counts.max(initial=0) >= max(MIN_OFF_THE_MODE, MIN_SHARE_OFF_THE_MODE * n)
    if len(values) < 3 or not varied:
        return Seen(low, high) if declared else Seen()
    anatomy = is_anatomy(name)
    floor = _is_bound(values, counts, anatomy)
    ceiling = _is_bound(-values[::-1], counts[::-1], anatomy)
    low = float(values[0]) if floor and np.isinf(low) else low
    high = float(values[-1]) if ceiling and np.isinf(high) else high
    step = _step(values, counts, floor or ceiling, declared is not None)
    if not declared and not (ceiling or anatomy):
        high = _natural_ceiling(y)
    if values[0] >= 0 and np.isinf(low) and not declared and (step or high in NATURAL_CEILINGS):
        low = 0.0
    at_low, at_high = (float(np.sum(y == end) / len(y)) for end in (low, high))
    hurdle = at_low >= MIN_SHARE_AT_AN_END and (not step or _dips(values, counts, step))
    return Seen(low, high, step, at_low, at_high, len(values), hurdle)


def _dips(values: Array, counts: Array, step: float) -> bool:
    """Whether the counts drop after the floor, and then rise again or fall only slowly."""
    each = np.bincount(
        np.minimum(np.rint((values - values[0]) / step), 1e4).astype(np.intp), counts, minlength=4
    )
    dip, rise = each[1], each[2:].max()
    rises = each[0] > 2 * dip and rise - dip > 3 * np.sqrt(rise + dip)
    return bool(rises or (each[0] > 4 * dip and dip < each[1:].sum() / 5))


def _is_bound(values: Array, counts: Array, anatomy: bool) -> bool:
    """Whether the lowest value is a floor."""
    first, second = counts[0], max(counts[1], counts[1:4].mean())
    if first < max(MIN_AT_AN_END, MIN_SHARE_AT_AN_END * counts.sum()):
        return False
    rest = np.repeat(values[1:] - values[0], counts[1:])
    near, typical = rest[[len(rest) // 50, len(rest) // 2]]
    touching = near <= 1.01 * np.diff(values[1:]).min() * 2
    apart = near > (0.15 if anatomy else 0.5) * typical and not touching
    return bool(first * first / second >= MISSED_BEYOND and not apart and _heaped(counts))


def _heaped(counts: Array) -> bool:
    """A large rounded sample has many people even at its last value, but many more at the next."""
    return bool(counts[0] >= 0.25 * counts[1])


def _step(values: Array, counts: Array, at_a_bound: bool, declared: bool) -> float:
    span, n = values[-1] - values[0], counts.sum()

    def on_steps(step: float, origin: float) -> bool:
        places = (values - origin) / step
        return bool(counts @ (np.abs(places - np.rint(places)) < 1e-6) >= 0.97 * n)

    if on_steps(1, 0):
        common = np.diff(values[counts > 1])
        step = float(np.gcd.reduce(np.rint(common).astype(np.int64))) if len(common) > 1 else 1.0
        step = step if step > 1 and on_steps(step, 0) else 1.0
        counting = 0 <= values[0] <= 2 * step
        longest = MANY_STEPS if at_a_bound or declared or counting else FEW_STEPS
        small = counting and counts[(values > 0) & (values <= 3 * step)].sum() >= 0.02 * n
        return step * bool((span / step <= longest or small) and len(values) < 0.7 * n)
    # Halves and twentieths are a scale only beside a bound. Elsewhere they are rounding.
    step = round(float(np.median(np.diff(values))), 9)
    fine = at_a_bound and span / step <= MANY_STEPS and on_steps(step, values[counts.argmax()])
    return step * bool(fine)


@np.errstate(all="ignore")
def _natural_ceiling(y: Array) -> float:
    """1 or 100, if the sorted values crowd under it as those of a proportion or a percentage do."""
    median, upper = y[[len(y) // 2, 9 * len(y) // 10]]
    for top in NATURAL_CEILINGS:
        if y[0] >= 0 and y[-1] <= top:
            missed = len(y) * ndtr(-1.2816 * (top - median) / (upper - median))
            return top if missed >= MISSED_BEYOND / 2 else np.inf
    return np.inf
