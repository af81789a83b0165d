"""One scan's measures as a reader sees them: named, rounded, and graded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.analysis.findings import Assessment
from centile.analysis.ties import ZRange
from centile.analysis.yearly import Yearly, yearly_changes
from centile.data.plain_names import plain_names, unit_of
from centile.data.regions import Region, region
from centile.data.sides import INDEX, derivation
from centile.errors import counted, number
from centile.model.cells import Cells
from centile.model.scoring import TIE_COLUMNS, threshold_z
from centile.options import Threshold

DASH, MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"
BRIEF_YEARS = 0.5
ADJECTIVES = {
    "thickness": ("thin", "thick"),
    "area": ("small", "large"),
    "volume": ("small", "large"),
}


class Grade(NamedTuple):
    words: str
    sign: str
    colour: str
    style: str


# Purple and orange are told apart by colour-blind readers, and each grade has its own sign too.
GRADES = {
    -2: Grade("finding, low", "▼", "#8470c2", "found low"),
    -1: Grade("under the normal range", "▽", "#d9d3ee", "out low"),
    0: Grade("normal", "", "#e9f1e6", ""),
    1: Grade("over the normal range", "△", "#fddfb5", "out high"),
    2: Grade("finding, high", "▲", "#e8841a", "found high"),
}


def centile_text(centile: float, limits: Sequence[float] = ()) -> str:
    """With enough decimals that it stays on its own side of each limit."""
    if np.isnan(centile):
        return ""
    least = min([0.1, *limits, *(100 - limit for limit in limits)])
    if not least <= centile <= 100 - least:
        return f"<{least:g}" if centile < least else f">{100 - least:g}"

    def sides(value: float) -> list[float]:
        return [np.sign(round(value - limit, 9)) for limit in (0, *limits, 100)]

    decimals = range(0 if 9.95 <= centile <= 90.05 else 1, 5)
    fewest = next((k for k in decimals if sides(round(centile, k)) == sides(centile)), 1)
    return f"{centile:.{fewest}f}"


def signed(value: float, decimals: int) -> str:
    sign = "+" * bool(round(value, decimals))
    return f"{value:{sign}z.{decimals}f}".replace("-", MINUS)


def span(low: str, high: str) -> str:
    """A dash would be misread beside a sign."""
    plain = low[:1].isdigit() and high[:1].isdigit()
    return (DASH if plain else " to ").join(dict.fromkeys([low, high]))


def _over_right(index: float) -> float:
    """By how many percent left exceeds right, from (L - R) / (L + R)."""
    return 200 * index / max(1 - index, 1e-3)


@dataclass
class Reading:
    cells: Cells
    """Of the person's visits."""
    column: int
    name: str
    change: Yearly | None
    score: Any
    """The row of their latest scores."""
    limits: tuple[float, float]
    """The centiles of the normal range."""
    ends: tuple[float, float]
    """The centiles that a tied value covers."""
    outside: int
    """-1 under the normal range, and 1 over it."""
    distance: float
    focal: float
    by_z: bool
    by_focal: bool

    @property
    def measure(self) -> str:
        return self.cells.names[self.column]

    @cached_property
    def region(self) -> Region | None:
        return region(self.measure)

    @cached_property
    def derived(self) -> tuple[str, str] | None:
        return derivation(self.measure)

    @property
    def is_asymmetry(self) -> bool:
        return self.derived is not None and self.derived[0] == INDEX

    @property
    def scored(self) -> bool:
        return bool(self.score.status == "ok")

    @property
    def found(self) -> bool:
        return self.by_z or self.by_focal

    @property
    def tied(self) -> bool:
        return self.ends[0] < self.ends[1]

    @property
    def people(self) -> int:
        return int(self.score.people)

    @cached_property
    def grade(self) -> Grade:
        return GRADES[(2 if self.score.z > 0 else -2) if self.found else self.outside]

    @cached_property
    def unit(self) -> str:
        return unit_of(self.measure, self.cells.submodel.typical[self.position, 0])

    @property
    def position(self) -> int:
        """In the submodel."""
        return int(self.cells.measures[self.column])

    def _number(self, value: float, more: int = 0) -> str:
        if not math.isfinite(value):
            return ""
        if self.is_asymmetry:
            return f"{signed(_over_right(value), 1 + more)}%"
        size = max(abs(self.score.expected), abs(self.score.normal_high))
        if self.score.stepped or not 1e-4 < size < 1e12 or 0 < abs(value) < size / 500:
            return number(value, 4).replace("-", MINUS)
        decimals = max(2 - math.floor(math.log10(size)), 0) + more
        return f"{value:z,.{decimals}f}".replace("-", MINUS)

    @cached_property
    def _numbers(self) -> list[str]:
        """A value that is outside its range must not be rounded onto the edge."""
        for more in range(3):
            values = self.score.value, self.score.normal_low, self.score.normal_high
            texts = [self._number(value, more) for value in values]
            if not self.outside or texts[0] not in texts[1:]:
                break
        return texts

    @property
    def value(self) -> str:
        return self._numbers[0]

    @property
    def normal(self) -> str:
        return span(*self._numbers[1:])

    @cached_property
    def centile(self) -> str:
        """Or all those that a tied value covers."""
        low, high = (centile_text(end, self.limits) for end in self.ends)
        if low == high:
            return low
        return span("0" if low[0] == "<" else low, "100" if high[0] == ">" else high)

    @property
    def strip(self) -> list[float]:
        """The ends of the normal range and of the value, from 0 to 70 on the scale of z."""
        z = ndtri(np.array([*self.limits, *self.ends]) / 100)
        return list(np.interp(z, (-4, 4), (4, 66)).round(1).tolist())

    @property
    def interval(self) -> str:
        if self.tied:
            return "shared value"
        text = span(*map(centile_text, (self.score.centile_low, self.score.centile_high)))
        return f"95% interval {text}" if text not in ("", self.centile) else ""

    @property
    def details(self) -> str:
        parts = [
            f"z {signed(self.score.z, 2)}",
            f"focal z {signed(self.focal, 2)}" if np.isfinite(self.focal) else "",
            self.interval,
            f"median {self._number(self.score.expected)}",
            self.change_words,
            counted(self.people, "person", "people") if self.people else "",
        ]
        return "; ".join(filter(None, parts))

    @property
    def words(self) -> str:
        """What is unusual about it, in terms that agree with its value and centile."""
        high = bool(self.score.z > 0)
        if self.is_asymmetry:
            if (self.score.value > 0) != high:
                return f"left {self._compared(not high)} than right, by less than usual"
            return f"left {self._compared(high)} than right"
        adjective = self._adjectives[high]
        if self.outside:
            return f"unusually {adjective}" if self.by_z else f"{adjective} for this brain"
        why = f"{adjective} for this brain" if self.by_focal else f"unusually {adjective}"
        return f"{why}, though in the normal range"

    @property
    def difference(self) -> str:
        """Of an asymmetry, as in '8% smaller'."""
        percent = round(_over_right(self.score.value), 1)
        return f"{abs(percent):.1f}% {self._compared(percent > 0)}" if percent else "equal"

    @property
    def dot(self) -> str:
        """Its colour. A pale one would pass for the ring of an earlier visit."""
        return self.grade.colour if self.found else "#1c1c1c"

    @property
    def changed(self) -> bool:
        return self.change is not None and self.change.unusual

    @cached_property
    def brief(self) -> bool:
        """Whether the visits are so close that a yearly rate would only magnify noise."""
        return bool(np.fmax.reduce(self.cells.ages) - np.fmin.reduce(self.cells.ages) < BRIEF_YEARS)

    @property
    def period(self) -> str:
        return "in all" if self.brief else "a year"

    @property
    def yearly(self) -> str:
        """In percent for anatomy, and in its own units for a score, whose zero may mean nothing."""
        if self.change is None:
            return ""
        years = self.change.years if self.brief else 1
        if self.region and not self.score.stepped and np.isfinite(self.change.percent):
            return f"{signed(self.change.percent * years, 1)}%"
        slope = self.change.slope * years if abs(self.change.slope) > 1e-12 else 0
        return f"{'+' * (slope > 0)}{number(slope, 2)}".replace("-", MINUS)

    @property
    def change_words(self) -> str:
        if self.change is None:
            return ""
        if self.change.unusual and not self.change.steep:
            way = "above" if self.change.gain > 0 else "below"
            return f"this visit is far {way} what the earlier ones predict"
        centile = centile_text(100 * ndtr(self.change.slope_z))
        return f"change {self.yearly} {self.period}" + f", centile {centile}" * bool(centile)

    @property
    def _adjectives(self) -> tuple[str, str]:
        known = region(f"Left-{self.derived[1]}") if self.derived else self.region
        return ADJECTIVES.get(str(known and known.kind), ("low", "high"))

    def _compared(self, high: bool) -> str:
        adjective = self._adjectives[high]
        return {"thin": "thinner", "large": "larger"}.get(adjective, f"{adjective}er")


def readings_of(
    parts: Sequence[Cells],
    visits: Sequence[pd.DataFrame],
    assessment: Assessment,
    threshold: Threshold,
) -> list[Reading]:
    """In the table's order. `visits` are the scores of `parts`, and `assessment` is of the last."""
    limits = threshold_z(threshold)
    low, high = np.round(100 * ndtr(limits), 9).tolist()
    places, readings = {name: k for k, name in enumerate(assessment.names)}, {}
    verdicts = assessment.focal[0], assessment.by_z[0], assessment.by_focal[0]
    changes, names = yearly_changes(parts), plain_names(assessment.names)
    for cells, table in zip(parts, visits, strict=True):
        submodel, latest = cells.submodel, table.tail(len(cells.measures))
        steps = 0 if submodel.bounds is None else submodel.bounds.step[cells.measures]
        latest = latest.assign(people=submodel.sizes[cells.measures], stepped=steps > 0)
        z = ZRange.of_centiles(*latest.reindex(columns=["z", *TIE_COLUMNS]).to_numpy().T)
        under, over = z.beyond(*limits)
        ends = zip(*(100 * ndtr([z.low, z.high])).tolist(), strict=True)
        own = [places[name] for name in cells.names]
        rest = (over * 1 - under, np.abs(z.inner()), *(each[own] for each in verdicts))
        columns = zip(latest.itertuples(), ends, *(each.tolist() for each in rest), strict=True)
        for k, (row, *facts) in enumerate(columns):
            name = cells.names[k]
            readings[name] = Reading(
                cells, k, names[name], changes.get(name), row, (low, high), *facts
            )
    return [readings[name] for name in parts[0].dataset.measures if name in readings]
