"""One person's change in a year, and whether it is unusual given how many measures were tried."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from centile.analysis.findings import RISE_FOR_A_DOUBLING
from centile.data.sides import is_derived
from centile.model.cells import Cells
from centile.model.change import change_scores, slope_table
from centile.model.course_choice import by_kept_courses
from centile.model.joint import FALSE_ALARMS, KINDS, SHARES, normal_cut, tissue_weights
from centile.model.visits import visit_rows, visits_of
from centile.notes import muted

AGREEMENT, FEWEST_TOGETHER = 0.5, 5
"""A cautious mean correlation of regions' changes. It is 0.2 for thickness in NIMH-CZ."""


class Yearly(NamedTuple):
    slope: float
    percent: float
    slope_z: float
    gain: float
    """The latest visit's z, given the earlier ones. NaN with two, where the slope says it all."""
    cut: float
    years: float
    """From the first scored visit to the last."""

    @property
    def judged(self) -> bool:
        return bool(np.isfinite(self.slope_z))

    @property
    def steep(self) -> bool:
        return abs(self.slope_z) > self.cut

    @property
    def unusual(self) -> bool:
        return self.steep or abs(self.gain) > self.cut


class Trend(NamedTuple):
    """Of all the regions of one kind."""

    kind: str
    percent: float
    z: float
    unusual: bool


def trends(changes: Mapping[str, Yearly]) -> list[Trend]:
    """A small loss everywhere, which no one region shows."""
    judged = {name: each for name, each in changes.items() if each.judged}
    if not judged:
        return []
    percent, z = np.array([(each.percent, each.slope_z) for each in judged.values()]).T
    kinds = zip(KINDS, tissue_weights(list(judged))[1:], strict=True)
    enough = {kind: signs for kind, signs in kinds if np.sum(signs > 0) >= FEWEST_TOGETHER}
    cut, found = normal_cut(SHARES["global"] * FALSE_ALARMS, len(enough)), []
    for kind, signs in enough.items():
        count = np.count_nonzero(signs)
        mean = signs @ z / count / np.sqrt(AGREEMENT + (1 - AGREEMENT) / count)
        found.append(Trend(kind, np.nanmedian(percent[signs > 0]), mean, bool(abs(mean) > cut)))
    return found


def yearly_changes(parts: Sequence[Cells]) -> dict[str, Yearly]:
    """`parts` hold one person. Only the model says how the healthy change, never the table."""
    dataset = parts[0].dataset
    found: dict[str, list[float]] = {}
    if len(dataset) < 2 or not len(rows := visit_rows(dataset, np.arange(len(dataset)))):
        return {}
    for cells in parts:
        with muted():
            judged = by_kept_courses(visits_of(cells, rows), cells.submodel.courses)
            table, gains = slope_table(judged), change_scores(judged, 0)[-1].z_gain[-1]
        table["gain"] = np.where(table["visits"] > 2, gains, np.nan)
        ages = np.where(cells.status == 0, cells.ages[:, None], np.nan)
        table["years"] = np.fmax.reduce(ages) - np.fmin.reduce(ages)
        numbers = table[["slope", "slope_percent", "slope_z", "gain", "years"]].to_numpy().tolist()
        found |= {
            name: row
            for name, row in zip(cells.names, numbers, strict=True)
            if np.isfinite(row[0]) and not is_derived(name)
        }
    tried = max(int(np.isfinite([row[2:4] for row in found.values()]).sum()), 1)
    cut = float(normal_cut(FALSE_ALARMS, tried) + RISE_FOR_A_DOUBLING * np.log2(tried))
    return {name: Yearly._make([*row[:4], cut, row[4]]) for name, row in found.items()}
