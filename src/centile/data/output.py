"""Write files whole or not at all, and tables in the format that their name asks for."""

import csv
import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from centile.data.cells import NUMBER
from centile.errors import InputError

PathLike = str | os.PathLike[str]

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same ending, which takes the place of `path` on success."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not an ordinary file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def table_format(path: PathLike) -> str:
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix not in SEPARATORS:
        raise InputError(f"Cannot tell a format from '{path}'. End it in {', '.join(SEPARATORS)}.")
    return suffix


def write(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table as CSV or TSV, at full precision."""
    separator = SEPARATORS[table_format(path)]
    columns = [_defused(pa.array(column, from_pandas=True)) for _, column in table.items()]
    names = _defused(pa.array([str(name) for name in table.columns])).to_pylist()
    special = f'["\r\n{separator}]'
    quoted = any(_is_text(column) and _any_match(column, special) for column in columns)
    options = pa.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if quoted else "none"
    )
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    compression = "gzip" if str(path).lower().endswith(".gz") else None
    with whole_file(path) as temporary, pa.output_stream(temporary, compression) as stream:
        stream.write(header.getvalue().encode())
        pa.csv.write_csv(pa.table(columns, names=names), stream, options)


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _any_match(column: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(pc.unique(column), pattern)).as_py())


def _defused(column: pa.Array) -> pa.Array:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    start = r"^([=+\-@\t\r])"
    if not _is_text(column) or not _any_match(column, start):
        return column
    number = pc.match_substring_regex(column, f"^{NUMBER}$")
    return pc.if_else(number, column, pc.replace_substring_regex(column, start, r"'\1"))
