"""Turn columns of text into numbers, however the file spells them."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from centile.arrays import Array
from centile.data.cells import MISSING_WORDS, NUMBER, without_codes
from centile.errors import InputError
from centile.messages import how

_SPACES = r"[ \x{00a0}\x{202f}\x{2009}'\x{2019}]"
_WIDE = r"[\x{ff0c}-\x{ff19}]"
_EXPONENT = r"([eE][+-]?\d+)?"
_GROUPS = r"[1-9]\d{0,2}(%s\d{3})+"
# A number as written where the decimal mark is a point, and where it is a comma.
_SPELLINGS = {
    ".": rf"^[+-]?((\d+|{_GROUPS % ','})(\.\d*)?|\.\d+){_EXPONENT}$",
    ",": rf"^[+-]?((\d+|{_GROUPS % '[.]'})(,\d*)?|,\d+){_EXPONENT}$",
}
_SAMPLE = 200


def typed_table(
    header: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    as_text: Collection[int],
    with_points: Collection[int],
    decimal: str | None,
    source: str,
) -> pd.DataFrame:
    """A column with any cell that is not a number stays text, so that nothing is lost.

    `with_points` are the columns whose decimal mark is known to be a point.
    """
    # Floats go straight into one block, which pandas then need not copy.
    block = np.empty((len(columns), len(columns[0]) if columns else 0))
    numeric = {
        k: None if k in as_text else _plain_numbers(c, block[k]) for k, c in enumerate(columns)
    }
    odd = {k: _tidied(columns[k]) for k, v in numeric.items() if v is None and k not in as_text}
    with_commas = {k: c for k, c in odd.items() if _any(c, r"^[+-]?[\d.]*,[\d,.eE+-]*\d$")}
    if with_commas or decimal == ",":
        # With commas about, even '1.234' is in question.
        tidy = {
            k: odd[k] if k in odd else _tidied(columns[k])
            for k in numeric
            if k not in as_text and (k in with_commas or k not in with_points)
        }
        for k, mark in _decimal_marks(tidy, header, decimal, len(with_points), source).items():
            odd[k] = _respelled(tidy[k], mark)
    for k, column in odd.items():
        numeric[k] = _plain_numbers(column, block[k])
    table = pd.DataFrame(block.T, copy=False)
    for k, values in numeric.items():
        if values is None or values.dtype.kind == "i":
            table.isetitem(k, _text(odd.get(k, columns[k])) if values is None else values)
    return table.set_axis(list(header), axis=1)


def _any(column: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())


def _text(column: pa.ChunkedArray) -> pd.Series:
    trimmed = pc.utf8_trim_whitespace(column.cast(pa.string()))
    # The apostrophe that keeps a spreadsheet from running a cell is not part of the text.
    trimmed = pc.replace_substring_regex(trimmed, r"^'([=+\-@])", r"\1")
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed).to_pandas()


def _plain_numbers(column: pa.ChunkedArray, floats: Array) -> Array | None:
    """Whole numbers, or `floats` filled in; None if any cell is not a plain number."""
    try:
        floats[:] = (
            column if column.type == pa.float64() else column.cast(pa.float64())
        ).to_numpy()
    except pa.ArrowInvalid:
        return None
    first = without_codes(floats)[:_SAMPLE]
    if column.type == pa.string() and not np.any(np.abs(first - np.rint(first)) > 0):
        # Codes such as 004, or ones too long for a float, are kept as typed.
        if _any(column, r"^0\d+$|^\d{16,}$"):
            return None
        with suppress(pa.ArrowInvalid):
            if not np.isnan(floats).any():
                return pc.cast(column, pa.int64()).to_numpy()
    return floats


def _tidied(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    missing = pc.is_in(pc.ascii_lower(column), pa.array(sorted(MISSING_WORDS)))
    column = pc.if_else(missing, None, column)
    if _any(column, rf"^['\x{{2212}}]|\d{_SPACES}\d|{_WIDE}"):
        wide = pc.match_substring_regex(column, f"^{_WIDE}+$")
        column = pc.if_else(wide, pc.utf8_normalize(column, "NFKC"), column)
        column = pc.replace_substring_regex(column, r"^\x{2212}([\d.,])", r"-\1")
        column = pc.replace_substring_regex(column, rf"^'({NUMBER})$", r"\1")
        grouped = pc.match_substring_regex(column, rf"^[+-]?{_GROUPS % _SPACES}([.,]\d+)?$")
        column = pc.if_else(grouped, pc.replace_substring_regex(column, _SPACES, ""), column)
    return column


def _decimal_marks(
    columns: dict[int, pa.ChunkedArray],
    header: Sequence[str],
    declared: str | None,
    points: int,
    source: str,
) -> dict[int, str]:
    """Each column's own cells decide. Where they could be either, the rest of the file does."""
    marks, unsure = {}, {}
    for k, column in columns.items():
        marked = pc.filter(
            column, pc.match_substring_regex(column, r"^[+-]?[\d.,]*[.,][\d.,eE+-]*$")
        )
        point, comma = (
            pc.match_substring_regex(marked, _SPELLINGS[mark]).to_numpy() for mark in (".", ",")
        )
        # A few such cells in a column of words, such as '1,2' among notes, say nothing.
        worded = len(column) - column.null_count - _count(column, r"^[+-]?[\d.,]+([eE][+-]?\d+)?$")
        if not (point | comma).any() or 2 * worded > len(column) - column.null_count:
            continue
        if point.sum() != comma.sum():
            marks[k] = "." if point.sum() > comma.sum() else ","
        else:
            unsure[k] = marked[int(np.argmax(point | comma))].as_py()
    votes = [*marks.values(), *"." * points]
    majority = [mark for mark in ".," if votes and votes.count(mark) >= 0.9 * len(votes)]
    for k, example in unsure.items():
        mark = declared or next(iter(majority), None)
        if mark is None:
            raise InputError(
                f"{source}: '{example}' in the column '{header[k]}' could be a decimal or have a "
                "thousands separator. "
                + how(
                    "Say which mark is the decimal one: --decimal , or "
                    "--decimal . (decimal= in Python).",
                    "decimal",
                )
            )
        marks[k] = mark
    return marks


def _count(column: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(column, pattern)).as_py() or 0


def _respelled(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    plain = pc.replace_substring(column, "," if decimal == "." else ".", "")
    plain = pc.replace_substring(plain, decimal, ".")
    return pc.if_else(pc.match_substring_regex(column, _SPELLINGS[decimal]), plain, column)
