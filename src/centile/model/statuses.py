"""Why a cell has no score, as far as its covariates and its measure's fit decide that."""

from collections import Counter

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.methods.screening import STATUS_MEANINGS
from centile.model.submodel import Submodel
from centile.terms.variables import (
    AGE,
    AVERAGE,
    NEW_SITE,
    SEX,
    SITE,
    Covariates,
    Factor,
    Numeric,
    levels_of,
    take,
)

STATUSES = (
    *("ok", "missing", "out_of_range", "out_of_support", "implausible"),
    *("new_site", "new_sex", "new_level"),
    *STATUS_MEANINGS,
)
CODES = {name: np.int8(code) for code, name in enumerate(STATUSES)}
FRINGE = 0.02
"""The share of a covariate's range, at each end, in which a curve may rest on one person."""
MAX_STANDARD_ERROR = 1.0
"""Of the median, in z. No person of a reference has more, since a leverage is at most 1."""


def new_level(variable: str) -> str:
    return f"new_{variable}" if variable in (SITE, SEX) else "new_level"


def status_names(status: Array) -> pd.Index:
    return pd.Index(STATUSES).take(status.ravel())


def status_counts(status: Array) -> Counter[str]:
    return Counter({name: int(np.count_nonzero(status == code)) for name, code in CODES.items()})


def cell_status(
    submodel: Submodel,
    measures: Array,
    covariates: Covariates,
    rows: Array,
    fitted_on: bool = False,
) -> Array:
    """Add each measure's own failure and coverage to the status of the rows.

    People whom the model was `fitted_on` cannot be extrapolations.
    """
    status = np.empty((len(rows), len(measures)), dtype=np.int8)
    if submodel.site_ages is not None and submodel.site_ages.limits:
        names = levels_of(submodel.variables, SITE)
        beyond = submodel.site_ages.beyond(covariates[AGE], covariates[SITE], names)
        rows = np.where(beyond & (rows == 0), CODES["out_of_range"], rows)
    for stratum, _, place, people, known in submodel.split(covariates):
        failures = np.array(
            [CODES[name] for name in stratum.statistics.status[measures]], dtype=np.int8
        )
        cells = np.where(failures != 0, failures, rows[place, None].astype(np.int8))
        coverage = stratum.statistics.coverage[measures]
        for name, gap in coverage.gaps(submodel.reference_variables, stratum.own_curves, people):
            factor = isinstance(submodel.variables[name], Factor)
            cells[gap & (cells == 0)] = CODES[new_level(name) if factor else "out_of_range"]
        if known is not None:
            cells[~known[measures].T[people[NEW_SITE]] & (cells == 0)] = CODES["new_site"]
        status[place] = cells
    if not fitted_on and getattr(submodel.strata[0].norm, "widening", None) == "none":
        _mark_extrapolations(submodel, measures, covariates, status)
    return status


def _mark_extrapolations(
    submodel: Submodel, measures: Array, covariates: Covariates, status: Array
) -> None:
    """A polynomial can run wild just past the data, and a classical z does not allow for that."""
    fringe = np.zeros(len(status), dtype=bool)
    for name, variable in submodel.reference_variables.items():
        if isinstance(variable, Numeric):
            half = (variable.maximum - variable.minimum) / 2
            fringe |= np.abs(covariates[name] - variable.minimum - half) > half * (1 - 2 * FRINGE)
    if len(rows := np.flatnonzero(fringe & (status == 0).any(axis=1))):
        people = take(covariates, rows)
        if SITE in people:  # What is unknown of a new site widens z, and so is no fault.
            fitted = (people[SITE] >= 0) & (people[SITE] < len(submodel.reference_sites))
            people[SITE] = np.where(fitted, people[SITE], AVERAGE)
        error = submodel.predict(people, measures).standard_error(np.zeros(()))
        wild = (error > 1.001 * MAX_STANDARD_ERROR) & (status[rows] == 0)
        status[rows] = np.where(wild, CODES["out_of_range"], status[rows])
