"""List and announce the cells that a fit left out."""

import numpy as np
import pandas as pd

from centile.data.cells import numbers
from centile.data.reference import Reference
from centile.data.table import Table
from centile.errors import counted, listing
from centile.methods.engine import LeftOut
from centile.model.contents import Contents
from centile.notes import log, of_measures
from centile.terms.variables import AGE

COLUMNS = ("row", "id", "column", "value", "reason")
_EXPLANATIONS = {
    "gross_covariate": ("row", "with an implausible covariate"),
    "gross_error": ("value", "as gross errors"),
    "repeat_visit": ("row", "so that each person counts once (--id none keeps all)"),
    "outlier": ("value", "beyond the IQR fences"),
    "out_of_support": ("value", "that the family cannot take, being zero or less"),
}


def list_left_out(
    table: Table, reference: Reference, contents: Contents, cells: LeftOut
) -> list[pd.DataFrame]:
    groups = [
        (
            wrong,
            contents.headers[name],
            numbers(table[contents.headers[name]])[wrong],
            "gross_covariate",
        )
        for name, wrong in reference.gross.items()
        if len(wrong)
    ]
    if len(reference.repeats):
        age = contents.headers[AGE]
        ages = numbers(table[age])[reference.repeats]
        groups.append((reference.repeats, age, ages, "repeat_visit"))
    for reason in np.unique(cells.reasons).tolist():
        own = cells.reasons == reason
        names = pd.Index(contents.measures).take(cells.measures[own])
        groups.append((reference.rows[cells.rows[own]], names, cells.values[own], reason))
    tables = []
    for rows, names, values, reason in groups:
        listed = pd.DataFrame(
            dict(zip(COLUMNS, (rows, table.ids(rows), names, values, reason), strict=True))
        )
        first, (noun, why) = listed.head(6), _EXPLANATIONS[reason]
        examples = zip(table.row_names(first["row"]), first["column"], first["value"], strict=True)
        named = listing((f"{c} = {v:g} in {r}" for r, c, v in examples), total=len(listed))
        notes = of_measures if noun == "value" else log
        notes.warning(f"Left out {counted(len(listed), noun)} {why}: {named}.")
        tables.append(listed)
    return tables
