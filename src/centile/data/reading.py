"""Read the tables that users bring."""

import os

import pandas as pd

from centile.data.output import PathLike
from centile.data.table import Table

Source = pd.DataFrame | PathLike


def read(path: PathLike, *, id: str | None = None) -> pd.DataFrame:
    return pd.read_csv(path)


def as_table(data: Source, id: str | None) -> Table:
    return Table(read(data, id=id) if isinstance(data, str | os.PathLike) else data)
