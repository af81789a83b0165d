"""Reading tables, and gathering them into one."""

import pandas as pd

from centile.api.signatures import variadic
from centile.io.reading import as_table, read_files
from centile.options import Collect, File, Files, Source, Subset
from centile.terms.variables import AGE, SEX, SITE
lazy from centile.data.roles import find_roles
lazy from centile.data.selection import Selection, select_table
lazy from centile.data.standard import standard_table
lazy from centile.data.table import Table
lazy from centile.io.writing import write


@variadic(Files)
def read(options: Files, *sources: Source) -> pd.DataFrame:
    """Read tables, segmentation files and folders of them.

    Files about the same people are joined by their IDs, and files about different people are
    stacked.

    Args:
        *sources: Give the paths of tables, segmentation files or folders, or open files or
            DataFrames.

    Returns:
        One DataFrame, with the files' own headers.

    Example:
        >>> centile.write(cohort[["id", "age", "sex"]], "people.xlsx")
        >>> centile.write(cohort[["id", "Left-Hippocampus"]], "volumes.csv")
        >>> sorted(centile.read("people.xlsx", "volumes.csv"))
        ['Left-Hippocampus', 'age', 'id', 'sex']
    """
    table = Table(frame := read_files(sources, options))
    if table.in_doubt:
        for header in find_roles(table, dict.fromkeys((AGE, SEX, SITE))).values():
            table[header]  # Files that disagree on one of these are refused at once.
    return frame


@variadic(Collect)
def collect(options: Collect, *sources: Source) -> pd.DataFrame:
    """Gather files into one table with standard headers.

    Such tables can be stacked, however few columns they share.

    Args:
        *sources: Give the paths of tables, segmentation files or folders, or open files or
            DataFrames.

    Returns:
        A DataFrame that starts with the columns id, visit, age (in years), sex and site, as far as
        the data have them.

    Example:
        >>> mine = pd.DataFrame({"SubjID": ["a", "b"], "age_months": [120, 150], "icv": 1.4e6})
        >>> centile.collect(mine, set="site=Oslo")[["id", "age", "site"]]
          id   age  site
        0  a  10.0  Oslo
        1  b  12.5  Oslo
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
