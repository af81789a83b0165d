"""A dataset's covariates in the codes of a reference, with no judgement of their range."""

from collections.abc import Mapping

import numpy as np

from centile.arrays import Array
from centile.data.cells import positions_in
from centile.data.dataset import Dataset
from centile.data.selection import Column
from centile.data.sexes import decoded
from centile.terms.variables import SEX, Factor, Variables


def coded(
    dataset: Dataset,
    columns: Mapping[str, Column],
    variables: Variables,
    sex_codes: Mapping[str, str],
) -> dict[str, tuple[Array, Array]]:
    """For each variable that has a column: its values, and which are empty or of a new level."""
    found = {}
    for name, variable in variables.items():
        if (column := columns.get(name)) is None:
            continue
        if isinstance(variable, Factor):
            cells = dataset.labels(column)
            cells = decoded(cells, sex_codes) if name == SEX else cells
            codes = positions_in(list(variable.levels), cells).codes
            found[name] = codes, codes < 0
        else:
            found[name] = dataset.numbers(column), np.isnan(dataset.numbers(column))
    return found
