"""Turn published norms into ordinary models."""

import numpy as np

from centile.arrays import Array
from centile.distributions.base import Norm
from centile.methods.base import FitStatistics, Stratum
from centile.methods.coverage import Coverage
from centile.terms.variables import AVERAGE, SITE, Variables

STUDY_PREFIX = "published:"
"""Keeps a user's own site from being taken for a published study of the same name."""


def given_stratum(norm: Norm, variables: Variables, people: int | Array) -> Stratum:
    m = norm.estimates.count
    row = {
        name: np.array([AVERAGE if name == SITE else variable.typical])
        for name, variable in variables.items()
    }
    ((_, tile),) = norm.predict(row, uncertain=False)[0](np.arange(m))
    low, median, high = (tile.fitted_quantile(np.array(z))[0] for z in (-1.0, 0.0, 1.0))
    statistics = FitStatistics(
        status=np.full(m, "ok"),
        n=np.full(m, people),
        left_out=np.zeros(m, dtype=int),
        deviance=np.full(m, np.nan),
        edf=np.full((m, 4), np.nan),
        details=np.full(m, "imported"),
        typical=np.column_stack([median, (high - low) / 2]),
        coverage=Coverage.everywhere(variables, (), m),
    )
    return Stratum(norm, statistics, ())
