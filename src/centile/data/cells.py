"""What a column's cells mean: numbers, categories, or nothing."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from centile.arrays import Array

MISSING_WORDS = frozenset(
    ",na,n/a,n.a.,nan,null,<na>,missing,.,-,--,?,#n/a,#null!,#div/0!,#value!,#num!,#ref!".split(",")
)
MISSING_CODES = (-999.0, -9999.0, -99999.0)
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
LARGEST_NUMBER = 1e150
"""Beyond this a value's square overflows. Such values are fill codes, not measurements."""


class Labels(NamedTuple):
    """Each cell's position in `names`, or -1 where it is missing."""

    codes: Array
    names: list[str]

    def take(self, rows: Array) -> Labels:
        return Labels(self.codes[rows], self.names)

    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def text(self, missing: str = "") -> Array:
        return np.array([*self.names, missing])[self.codes]

    def as_column(self) -> pd.api.extensions.ExtensionArray:
        return pd.array([*self.names, None], "string").take(self.codes)


def holds_numbers(column: pd.Series) -> bool:
    """Whether numbers make up most of the cells that are not empty."""
    if is_bool_dtype(column):
        return False
    if is_numeric_dtype(column):
        return True
    if len(column) < 5_000 and not re.search(r"\d", "".join(map(str, column.unique()))):
        return False  # Far quicker, for the many columns of words.
    return len(unreadable(column)) < int(np.count_nonzero(~np.isnan(numbers(column))))


def numbers(column: pd.Series) -> Array:
    """Floats, with NaN for what is missing or is not a number."""
    if is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    else:
        text = _text(column)
        values = np.array(text.where(text.str.fullmatch(NUMBER), "nan").astype(float))
    return without_codes(values)


def without_codes(values: Array) -> Array:
    """Turn missing-value codes and infinities to NaN, in place."""
    odd = (values <= max(MISSING_CODES)) | (values > LARGEST_NUMBER)
    if odd.any():
        found = values[odd]
        found[np.isin(found, MISSING_CODES) | (np.abs(found) > LARGEST_NUMBER)] = np.nan
        values[odd] = found
    return values


def unreadable(column: pd.Series) -> Array:
    """The positions of cells that hold neither a number nor a sign of a missing one."""
    if is_numeric_dtype(column):
        return np.zeros(0, dtype=np.intp)
    text = _text(column)
    return np.flatnonzero(~(text.str.fullmatch(NUMBER) | text.str.lower().isin(MISSING_WORDS)))


def _text(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]").fillna("").str.strip()


def label(value: object) -> str:
    """A category's name, the same whether it came as 1, 1.0 or ' 01'. Empty if it is missing."""
    text = str(value).strip()
    if whole := re.fullmatch(r"([+-]?\d{1,30})(\.0*)?", text):
        return "" if int(whole[1]) in MISSING_CODES else str(int(whole[1]))
    return "" if text.lower() in MISSING_WORDS else text


def labels(column: pd.Series, keep_case: bool = False) -> Labels:
    codes, distinct = pd.factorize(column)
    return relabelled(codes, [label(value) for value in distinct], keep_case)


def exact_labels(column: pd.Series) -> Labels:
    """As `labels`, for names of our own, which need no tidying."""
    codes, distinct = pd.factorize(column)
    return Labels(codes, list(distinct))


def relabelled(codes: Array, names: list[str], keep_case: bool = False) -> Labels:
    """Merge names that differ only in letter case, drop empty or unused ones, and sort them."""
    used = Labels(codes, names).counts() > 0
    spelling: dict[str, str] = {}
    for name in sorted(name for name, seen in zip(names, used, strict=True) if name and seen):
        spelling.setdefault(name if keep_case else name.casefold(), name)
    return positions_in(sorted(spelling.values(), key=str.casefold), Labels(codes, names))


def positions_in(names: list[str], cells: Labels) -> Labels:
    """The same cells as positions in `names`, with -1 for those that are not there."""
    position = {name.casefold(): index for index, name in enumerate(names)}
    exact = {name: index for index, name in enumerate(names)}
    found = (exact.get(name, position.get(name.casefold(), -1)) for name in cells.names)
    lookup = np.array([*found, -1])
    return Labels(lookup[cells.codes], names)


def identifiers(column: pd.Series) -> pd.Series:
    """IDs as text. Whole numbers that an empty cell turned into floats lose their '.0'."""
    if column.dtype.kind == "f" and np.all(column.dropna() % 1 == 0) and column.abs().max() < 2**53:
        column = column.astype("Int64")
    text = column.astype("string[pyarrow]").fillna("")
    # The file may have been saved from such floats.
    if text.str.endswith(".0").any() and text.str.fullmatch(r"(\d+\.0)?").all():
        text = text.str.removesuffix(".0")
    return text.astype(str)


def missing(column: Labels | Array) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def row_names(rows: Array, ids: Iterable[str] | None) -> list[str]:
    """For messages. `rows` are positions in the table as read."""
    named = zip(rows, [""] * len(rows) if ids is None else ids, strict=True)
    return [f"row {row}" + (f" ({name})" if name else "") for row, name in named]
