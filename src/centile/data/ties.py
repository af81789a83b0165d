"""See from a measure's values that it has a floor, a ceiling or only a few values."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from centile.arrays import Array, sorted_quantiles
from centile.data.regions import is_anatomy
from centile.data.strays import FILLERS

MIN_AT_AN_END, MIN_SHARE_AT_AN_END = 5, 0.02
MISSED_BEYOND = 12
"""An end is a bound if the counts, going on as they do, would put this many people past it."""
FEW_STEPS, MANY_STEPS = 40, 300
"""Whole numbers are a short scale within the first range; or the second, if they reach a bound."""
MIN_OFF_THE_MODE, MIN_SHARE_OFF_THE_MODE = 15, 0.05
SURE_CEILING = 0.08
"""With this share at it, a ceiling is no accident of the sample."""
MAX_CODES, MAX_CODED = 3, 0.1
"""The different values, and the share of the people, that may be set aside at each end."""
STEP_SLACK, COARSE = 0.2, 0.7
"""In steps, how far from one a value may be; and in SDs, the step that is more than rounding."""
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
    least: float = -np.inf
    most: float = np.inf
    """What is certain. A bound that was only seen may be where the reference was cut off."""
    span: tuple[float, float] = (-np.inf, np.inf)
    """Of the values that are no slips or codes."""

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


def see(
    y: Array, name: str, declared: tuple[float, float] | None = None, visits: float = 1
) -> Seen:
    """Ordinary rounding, and a filler such as 0 for a region that was not found, are nothing."""
    least, most = declared or (-np.inf, np.inf)
    y = y[(y >= least) & (y <= most)]
    values, counts = np.unique(y, return_counts=True)
    anatomy, kept = is_anatomy(name), _without_codes(values, counts)
    values, counts = values[kept], counts[kept]
    n = int(counts.sum())
    varied = n - counts.max(initial=0) >= max(MIN_OFF_THE_MODE, MIN_SHARE_OFF_THE_MODE * n)
    if len(values) < 3 or not varied:
        return Seen(least, most, least=least, most=most) if declared else Seen()
    first = _bound(values, counts, anatomy) if np.isinf(least) or values[0] == least else None
    last = _bound(-values[::-1], counts[::-1], anatomy)
    last = last if np.isinf(most) or values[-1] == most else None
    inside = slice(first, len(values) - (last or 0))
    values, counts = values[inside], counts[inside]
    low, high = least if first is None else values[0], most if last is None else values[-1]
    step = _step(values, counts, (first, last) != (None, None), declared is not None)
    if not declared and last is None and not anatomy:
        high = most = _natural_ceiling(values.repeat(counts), visits)
    if values[0] >= 0 and np.isinf(least) and (step or low == 0 or high in NATURAL_CEILINGS):
        least = 0.0
        lowest = step and values[0] % step
        low = (
            low
            if first is not None
            else lowest * (STEP_SLACK * step < lowest < (1 - STEP_SLACK) * step)
        )
    at_low, at_high = (float(counts[values == end].sum() / n) for end in (low, high))
    most = high if at_high >= SURE_CEILING else most
    lump = at_low >= (MIN_SHARE_AT_AN_END if low == least else SURE_CEILING)
    hurdle = lump and (not step or _dips(values, counts, step))
    span = float(values[0]), float(values[-1])
    ends = float(low), float(high), step, at_low, at_high, len(values), hurdle
    return Seen(*ends, least, float(most), span)


def _without_codes(values: Array, counts: Array) -> slice:
    """A few values that lie far from all the others, as -9 and 999 do, are slips or codes."""
    total, gaps = np.cumsum(counts), np.diff(values)
    if len(gaps) < 3:
        return slice(None)
    lower, upper = values[np.searchsorted(total, np.array([MAX_CODED, 1 - MAX_CODED]) * total[-1])]
    # Zeros may be a floor, and a long tail has gaps of its own.
    wide = gaps > np.maximum(2 * (upper - lower), 8 * gaps.min())
    below = wide & (values[:-1] < lower) & (values[:-1] != 0)
    below |= (
        (values[:-1] < 0)
        & (values[1:] >= 0)
        & (gaps > 4 * gaps.min())
        & (values[:-1] < lower)
        & (values[:-1] % 1 == 0)
    )
    times = np.where(np.isin(values[1:], FILLERS), 1, 10)
    above = wide & (values[1:] > upper) & (gaps > times * (values[:-1] - lower))
    first = np.flatnonzero(below[:MAX_CODES])
    last = np.flatnonzero(above[::-1][:MAX_CODES])
    return slice(first.max(initial=-1) + 1, len(values) - last.max(initial=-1) - 1)


def _dips(values: Array, counts: Array, step: float) -> bool:
    """Whether the counts drop after the floor, and then rise again or fall only slowly."""
    places = np.minimum(np.rint((values - values[0]) / step), 1e4).astype(np.intp)
    each = np.bincount(places, counts, minlength=4)
    dip, rise = each[1], each[2:].max()
    rises = each[0] > 2 * dip and rise - dip > 3 * np.sqrt(rise + dip)
    return bool(rises or (each[0] > 4 * dip and dip < each[1:].sum() / 5))


def _bound(values: Array, counts: Array, anatomy: bool) -> int | None:
    """The place of the floor, if there is one. A slip or two may lie under it."""
    n = counts.sum()
    for k in range(min(MAX_CODES, len(values) - 2)):
        slips, first = counts[:k].sum(), counts[k]
        second = max(counts[k + 1], counts[k + 1 : k + 4].mean())
        if slips > max(2, n / 100):
            break
        # A large rounded sample has many people even at its last value, but many more at the next.
        heaped = first >= max(MIN_AT_AN_END, MIN_SHARE_AT_AN_END * n, counts[k + 1] / 4)
        if heaped and first * first / second >= MISSED_BEYOND * (1 + 2 * slips):
            return None if _is_filler(values[k:], counts[k:], anatomy) else k
    return None


def _is_filler(values: Array, counts: Array, anatomy: bool) -> bool:
    """Whether the heap at the lowest value is a code that lies apart from the real values."""
    rest = np.repeat(values[1:] - values[0], counts[1:])
    near, typical = rest[[len(rest) // 50, len(rest) // 2]]
    touching = near <= 2.02 * np.diff(values[1:]).min()
    apart = near > (0.15 if anatomy else 0.5) * typical and not touching
    return bool(apart and (values[0] % 1 == 0 or counts[0] < SURE_CEILING * counts.sum()))


def _step(values: Array, counts: Array, at_a_bound: bool, declared: bool) -> float:
    span, n = values[-1] - values[0], counts.sum()
    common = values[counts > 1]
    if len(common) < 3 or len(values) >= 0.7 * n:
        return 0.0

    def on_steps(step: float, origin: float, slack: float) -> bool:
        places = (values - origin) / step
        return bool(counts @ (np.abs(places - np.rint(places)) < slack) >= 0.97 * n)

    # Marks that were turned into percentages are near steps, and not exactly on them.
    gaps = np.diff(common)
    step = round(float(np.ptp(common) / np.rint(gaps / np.median(gaps)).clip(1).sum()), 9)
    even = on_steps(step, values[counts.argmax()], STEP_SLACK)
    if on_steps(1, 0, 1e-6):
        step = step if even and step > 1.5 else 1.0
        counting = 0 <= values[0] <= 2 * step
        longest = MANY_STEPS if at_a_bound or declared or counting else FEW_STEPS
        small = counting and counts[(values > 0) & (values <= 3 * step)].sum() >= 0.02 * n
        return step * bool(span / step <= longest or small)
    # Other steps are a scale beside a bound, or if they are coarse. Otherwise they are rounding.
    coarse = step**2 > COARSE**2 * np.cov(values, fweights=counts)
    return step * bool(even and span / step <= MANY_STEPS and (at_a_bound or coarse))


@np.errstate(all="ignore")
def _natural_ceiling(y: Array, visits: float) -> float:
    """1 or 100, if the sorted values crowd under it as those of a proportion or a percentage do."""
    median, upper = y[[len(y) // 2, 9 * len(y) // 10]]
    for top in NATURAL_CEILINGS:
        if y[0] >= 0 and y[-1] <= top:
            missed = len(y) / visits * ndtr(-1.2816 * (top - median) / (upper - median))
            return top if missed >= MISSED_BEYOND / 2 else np.inf
    return np.inf
