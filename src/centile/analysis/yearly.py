"""One person's change in a year, and whether it is unusual given how many measures were tried."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from centile.analysis.findings import RISE_FOR_A_DOUBLING
from centile.data.sides import is_derived
from centile.model.cells import Cells
from centile.model.change import change_scores, slope_table
from centile.model.course_choice import by_kept_courses
from centile.model.joint import FALSE_ALARMS, normal_cut
from centile.model.visits import visit_rows, visits_of
from centile.notes import muted


class Yearly(NamedTuple):
    slope: float
    percent: float
    slope_z: float
    gain: float
    """The latest visit's z, given the earlier ones. NaN with two, where the slope says it all."""
    cut: float

    @property
    def judged(self) -> bool:
        return bool(np.isfinite(self.slope_z))

    @property
    def steep(self) -> bool:
        return abs(self.slope_z) > self.cut

    @property
    def unusual(self) -> bool:
        return self.steep or abs(self.gain) > self.cut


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
        numbers = table[["slope", "slope_percent", "slope_z", "gain"]].to_numpy().tolist()
        found |= {
            name: row
            for name, row in zip(cells.names, numbers, strict=True)
            if np.isfinite(row[0]) and not is_derived(name)
        }
    tried = max(int(np.isfinite([row[2:] for row in found.values()]).sum()), 1)
    cut = float(normal_cut(FALSE_ALARMS, tried) + RISE_FOR_A_DOUBLING * np.log2(tried))
    return {name: Yearly._make([*row, cut]) for name, row in found.items()}
