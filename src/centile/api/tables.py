"""Reading tables, and looking them over."""

import pandas as pd

from centile.api.signatures import variadic
from centile.data.roles import find_roles
from centile.data.selection import Selection, select_table
from centile.data.standard import standard_table
from centile.data.table import Table
from centile.io.reading import as_table, read_files
from centile.io.writing import write
from centile.options import Collect, File, Files, Source, Subset
from centile.terms.variables import AGE, SEX, SITE


@variadic(Files)
def read(options: Files, *sources: Source) -> pd.DataFrame:
    """Read tables, segmentation files and folders of them, joined on the ID or stacked.

    The sources are paths, open files or DataFrames.
    """
    table = Table(frame := read_files(sources, options))
    if table.in_doubt:
        for header in find_roles(table, dict.fromkeys((AGE, SEX, SITE))).values():
            table[header]  # Files that disagree on one of these are refused at once.
    return frame


@variadic(Collect)
def collect(options: Collect, *sources: Source) -> pd.DataFrame:
    """One table in good order: the columns id, visit, age (in years), sex and site, then the rest.

    Such tables stack, however few columns they share.
    """
    table = Table(read_files(sources, options))
    return saved(
        standard_table(select_table(table, options, options.where, None, False)), options.output
    )


def selected(options: Subset, needs_age: bool = True) -> Selection:
    return select_table(as_table(options.data, options), options, options.where, None, needs_age)


def saved(table: pd.DataFrame, file: File | None) -> pd.DataFrame:
    if file is not None:
        write(table, file)
    return table
