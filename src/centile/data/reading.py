"""Read the tables that users bring."""

import os
from typing import TypeAlias

import pandas as pd

from centile.data.files import read_table
from centile.data.output import PathLike
from centile.data.table import Table

Source: TypeAlias = pd.DataFrame | PathLike


def read(path: PathLike, *, id: str | None = None, decimal: str | None = None) -> pd.DataFrame:
    """Read a CSV or TSV table, keeping its IDs as typed."""
    return read_table(path, id, decimal)


def as_table(data: Source, id: str | None) -> Table:
    return Table(read(data, id=id) if isinstance(data, str | os.PathLike) else data)
