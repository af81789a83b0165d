"""Which scans are in two tables. They are known by their values, since IDs may be reused."""

import pandas as pd

from centile.data.cells import label
from centile.data.headers import ID
from centile.data.regions import Region, region
from centile.data.selection import Selection

ENOUGH = 3
"""Fewer values could agree by chance, so the IDs must then agree too."""


def shared_scans(first: Selection, second: Selection) -> int:
    """How many rows of the first are in the second."""
    columns = [_measures(first), _measures(second)]
    if not (common := [known for known in columns[0] if known in columns[1]]):
        return 0
    keys = []
    for selection, headers in zip((first, second), columns, strict=True):
        table = selection.table
        values = pd.DataFrame({k: table.numbers(headers[each]) for k, each in enumerate(common)})
        values = values.astype(float).round(2).dropna(how="all")
        if len(common) < ENOUGH and ID in selection.roles:
            values[ID] = pd.Series([*map(label, table[selection.roles[ID]])])[values.index]
        keys.append(pd.util.hash_pandas_object(values, index=False))
    return int(keys[0].isin(keys[1]).sum())


def _measures(selection: Selection) -> dict[Region, str]:
    table = selection.table
    names = filter(table.holds_numbers, table.usable(filter(region, table.names)))
    return {known: name for name in names if (known := region(name))}
