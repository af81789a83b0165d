"""The numbers behind a centile chart: its curves, and people moved to its covariates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from centile.data.group_labels import with_group_names
from centile.data.headers import usual_role
from centile.data.selection import Column
from centile.model.cells import Cells
from centile.model.curves import (
    Grid,
    curves,
    level_values,
    only_fitted,
    own_part,
    settings,
    spread_ages,
)
from centile.model.statuses import CODES
from centile.model.submodel import Submodel
from centile.model.visits import visit_rows
from centile.options import CHART_CENTILES, GroupLabels, Where
from centile.parallel import Workers
from centile.terms.variables import AGE, AVERAGE, SEX, SITE, Factor, take

GRID_POINTS = 200
MAX_EXTRA_AGES = 2_000


@dataclass(frozen=True)
class Chart:
    measure: str
    age_label: str
    conditions: str
    curves: pd.DataFrame
    points: pd.DataFrame | None
    """With the columns age, value, z, scored, person and visit, and perhaps sex and group.

    `visit` puts the rows of people with several in order, and is NaN in others.
    """
    step: float = 0.0
    """The distance between the values that the measure can take, or 0 if it is continuous."""
    forecasts: pd.DataFrame | None = None
    """Some of the points, with next_age, low and high."""
    thrive: pd.DataFrame | None = None
    """With the columns line, centile, age and value, and perhaps sex."""
    interval: float = 0.0
    """The years that both look ahead."""


def _chart(
    cells: Cells | None,
    submodel: Submodel,
    measure: int,
    centiles: ArrayLike,
    at: Where | None,
    hue: Column | None,
    labels: GroupLabels | None,
) -> Chart:
    ((_, some),), held = only_fitted([(submodel, np.array([measure]))]), settings(submodel, at)
    points = None if cells is None else _adjusted(submodel, cells, held, hue, labels)
    ages = spread_ages(submodel.age.minimum, submodel.age.maximum, GRID_POINTS)
    if points is not None and len(points):
        # Curves pass through each person's own age, so a point is under one exactly when its z is.
        theirs = np.unique(points[AGE][points["scored"]])
        ages = np.union1d(ages, theirs if len(theirs) <= MAX_EXTRA_AGES else theirs[[0, -1]])
    table = curves(Grid(submodel, ages, held, some), centiles, Workers())
    conditions = []
    for name, value in held.items():
        variable, header = submodel.variables[name], submodel.headers[name]
        if not isinstance(variable, Factor):
            conditions.append(f"{header} {value:,.8g}")
        elif name != SEX and len(variable.levels) > 1:
            level = variable.levels[int(value)]
            average = f"an average {SITE if name == SITE else header}"
            conditions.append(average if value == AVERAGE else f"{header} {level}")
    step = 0.0 if submodel.bounds is None else float(submodel.bounds.step[measure])
    age_label = "age in years" if usual_role(submodel.headers[AGE]) == AGE else submodel.age_label
    return Chart(submodel.measures[measure], age_label, ", ".join(conditions), table, points, step)


def _adjusted(
    submodel: Submodel,
    cells: Cells,
    held: Mapping[str, float],
    hue: Column | None,
    labels: GroupLabels | None,
) -> pd.DataFrame:
    """Each person's value as it would be, at the same z, under the chart's covariates.

    Someone with no z, as the reference has no one like them or the scan failed, keeps their value.
    """
    scored = cells.status[:, 0] == CODES["ok"]
    unscored = np.isin(cells.status[:, 0], [CODES["out_of_range"], CODES["implausible"]])
    keep = scored | unscored & np.isfinite(cells.values[:, 0] + cells.ages)
    if SEX in submodel.variables:
        keep &= cells.dataset.labels(cells.columns[SEX]).codes >= 0
    if SEX in held:
        keep &= cells.covariates[SEX] == held[SEX]
    if (by := submodel.by) and by in held:
        keep &= cells.covariates[by] == held[by]
    rows = np.flatnonzero(keep)
    moved = take(cells.covariates, rows) | {n: np.full(len(rows), v) for n, v in held.items()}
    z = cells.z()[rows]
    values = submodel.predict(moved, cells.measures).quantile(z)[:, 0]
    values = np.where(scored[rows], values, cells.values[rows, 0])
    points = pd.DataFrame(
        {AGE: cells.ages[rows], "value": values, "z": z[:, 0], "scored": scored[rows]}, rows
    )
    visits = visit_rows(cells.dataset, rows)
    points["person"] = cells.dataset.person[rows]
    points["visit"] = pd.Series(np.arange(len(visits)), visits, dtype=float)
    if isinstance(sex := submodel.variables.get(SEX), Factor):
        points[SEX] = level_values(sex).take(moved[SEX])
    if hue is not None:
        # A group with no point on this chart stays a category, so that the rest keep their colours.
        groups = with_group_names(cells.dataset.labels(hue), labels)
        points["group"] = pd.Categorical(groups.text("missing"))[rows]
    return points


def charts(
    chosen: Sequence[tuple[Submodel, int]],
    located: Sequence[Cells],
    centiles: ArrayLike = CHART_CENTILES,
    at: Where | None = None,
    hue: Column | None = None,
    labels: GroupLabels | None = None,
) -> Iterator[Chart]:
    """Of each submodel's measure, with the people in `located` who have it."""
    for submodel, measure in chosen:
        found = (cells for cells in located if cells.submodel is submodel)
        shown = (cells.of_measure(measure) for cells in found if measure in cells.measures)
        yield _chart(
            next(shown, None),
            submodel,
            measure,
            centiles,
            own_part(at, submodel, chosen),
            hue,
            labels,
        )
