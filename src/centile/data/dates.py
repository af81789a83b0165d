"""Columns of dates: what they are the dates of, and the days that they stand for."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from centile.arrays import Array
from centile.data.cells import MISSING_WORDS, identifiers
from centile.data.headers import PER_YEAR, says
from centile.data.table import Table
from centile.errors import InputError, listing
from centile.notes import inform

_DATE = re.compile(r"\b((exam|scan|study|series|visit|birth|acq|mri?)?date|acq time|dob)\b")
BIRTH = re.compile(r"\b(dob|birth\w*|born)\b")
OF_THE_SCAN = re.compile(r"\b(scan\w*|mri?|acq\w*|exam\w*|stud\w*|visit|interview|session)\b")
OF_SOMETHING_ELSE = re.compile(
    r"\b(onset|diagnos\w*|dx|death|injury|edu\w*|school|age|unused|last|prev\w*|prior|interval|gap"
    r"|between|until|updat\w*|process\w*|analys\w*|qc|export\w*|download\w*|upload\w*|consent)\b"
)
_LIKE_A_DATE = r".*\w+[-/. ]\w+[-/. ,]+\w+.*|\d{8}|\d{4}-\d\d|\d\d?/\d{4}"
YEARS = 1880, 2200
"""Dates outside these are codes, such as 9999-12-31."""
MAX_UNREAD = 0.05


def is_date(header: str) -> bool:
    return bool(re.search("date|acq|dob", header, re.IGNORECASE)) and says(_DATE, header)


def date_readings(column: pd.Series) -> list[Array]:
    """Each way in which all of the cells can be read as dates, in days."""
    text = identifiers(column).str.strip()
    text = text.where(~text.str.lower().isin(MISSING_WORDS))
    codes, distinct = pd.factorize(text)
    if not (like_dates := distinct.str.fullmatch(_LIKE_A_DATE)).any():
        return []
    # Files that were stacked may each have their own way of writing a date.
    separators = distinct.str.replace(r"[^-/.]", "", regex=True)
    shapes = separators.where(~distinct.str.match(r"\d{4}"), "year first")
    days, read = np.full((2, len(distinct) + 1), np.nan), np.array(distinct.str.startswith("9999"))
    for shape in shapes[like_dates].unique():
        alike = np.flatnonzero(shapes == shape)
        options = [_parsed(distinct[alike], day_first) for day_first in (False, True)]
        most = max(dates.count() for dates in options)
        best = [dates for dates in options if dates.count() == most]
        # A few odd cells that are unclear are missing, and put no doubt on the rest.
        if len(alike) > MAX_UNREAD * len(distinct) or best[0].equals(best[-1]):
            days[:, alike] = _days(best[0]), _days(best[-1])
            read[alike] |= best[0].notna().to_numpy()
    if not read.mean() > 1 - MAX_UNREAD:
        return []
    first, last = days[:, codes]
    return [first] if np.array_equal(first, last, equal_nan=True) else [first, last]


def _parsed(texts: pd.Index, day_first: bool) -> pd.Series:
    """Of dates that are all written alike."""
    with warnings.catch_warnings(action="ignore"):
        year_first = re.match(r"\d{4}", texts[0])
        form = "ISO8601" if year_first else guess_datetime_format(texts[0], day_first)
        return pd.to_datetime(
            pd.Series(texts), format=form or "mixed", dayfirst=day_first, errors="coerce", utc=True
        )


def _days(dates: pd.Series) -> Array:
    dates = dates.where(dates.dt.year.between(*YEARS, "neither")).dt.tz_localize(None)
    return (dates.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def one_reading(table: Table, name: str, readings: list[Array]) -> Array:
    example = f"The dates in '{name}', such as {listing(table[name].dropna()[:1])},"
    if not readings or np.any(np.abs(readings[0] - readings[-1]) > 1):
        fault = "could have the day or the month first" if readings else "cannot be read"
        raise InputError(f"{example} {fault}. Write them as 2024-12-31.")
    return readings[0]


def ages_from_birth(table: Table) -> Array | None:
    """Where there is a date of birth, and one date of the scan."""
    dates = table.usable(filter(is_date, table.names))
    births = [name for name in dates if says(BIRTH, name)]
    others = [name for name in dates if name not in births and not says(OF_SOMETHING_ELSE, name)]
    scans = [name for name in others if says(OF_THE_SCAN, name)] or others
    if len(births) != 1 or len(scans) != 1:
        return None
    born, scanned = (
        one_reading(table, name, date_readings(table[name])) for name in (*births, *scans)
    )
    inform("roles", f"Ages are worked out from '{births[0]}' and '{scans[0]}'.")
    ages = (scanned - born) / PER_YEAR["days"]
    return ages + 100 * (ages < -1)  # A year of birth in two digits may be read a century late.
