"""A table's values after a model's preparation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.methods.screening import STATUS_MEANINGS
from centile.model.cells import CODES, Cells
from centile.terms.variables import AVERAGE, SITE, take


def prepared_values(located: Sequence[Cells]) -> pd.DataFrame:
    """A measure that could not be fitted, such as a constant one, is passed on all the same."""
    blocked = [code for name, code in CODES.items() if name not in ("ok", *STATUS_MEANINGS)]
    values = [
        np.where(np.isin(cells.status, blocked), np.nan, _harmonised(cells)) for cells in located
    ]
    return pd.DataFrame(np.hstack(values), columns=[n for cells in located for n in cells.names])


def _harmonised(cells: Cells) -> Array:
    """At an adapted site, that is the value with the same z at the average site."""
    submodel, prepared = cells.submodel, cells.prepared()
    if submodel.adaptation.sites and submodel.preparation.harmonised:
        rows = np.flatnonzero(cells.covariates[SITE] >= len(submodel.reference_sites))
        people = take(cells.covariates, rows)
        average = people | {SITE: np.full(len(rows), AVERAGE)}
        z = submodel.plain_z(people, cells.measures, cells.values[rows])
        moved = submodel.plain_quantile(average, cells.measures, z)
        prepared[rows] = submodel.prepared(average, cells.measures, moved)
    return prepared
