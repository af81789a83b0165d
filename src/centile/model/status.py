"""Why a cell has no score."""

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.methods.screening import STATUS_MEANINGS
from centile.model.contents import Contents
from centile.terms.variables import SEX, SITE, Covariates, Factor

STATUSES = (
    *("ok", "missing", "out_of_range", "out_of_support", "new_site", "new_sex", "new_level"),
    *STATUS_MEANINGS,
)
CODES = {name: np.int8(code) for code, name in enumerate(STATUSES)}


def new_level(variable: str) -> str:
    return f"new_{variable}" if variable in (SITE, SEX) else "new_level"


def cell_status(contents: Contents, measures: Array, covariates: Covariates, rows: Array) -> Array:
    """Add each measure's own failure and coverage to the status of the rows."""
    fits = contents.fitted.fits
    own = np.array([CODES[name] for name in fits.status[measures]], dtype=np.int8)
    status = np.where(own != 0, own, rows[:, None].astype(np.int8))
    for name, gap in fits.coverage[measures].gaps(contents.fitted.structure, covariates):
        factor = isinstance(contents.variables[name], Factor)
        status[gap & (status == 0)] = CODES[new_level(name) if factor else "out_of_range"]
    return status


def status_names(status: Array) -> pd.Index:
    return pd.Index(STATUSES).take(status.ravel())
