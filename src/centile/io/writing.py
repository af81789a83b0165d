"""Write tables in the format that their name asks for."""

import csv
import gzip
import io
import json
import tempfile
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy from pyarrow import parquet
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

from centile.data.cells import NUMBER
from centile.errors import InputError
from centile.io.files import name_of, written
from centile.options import File
from centile.parallel import Workers

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384
SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
CELLS_AT_ONCE, BATCHES_AT_ONCE = 100_000, 16
SAMPLE = 2_000
"""So many rows show whether a column repeats its values."""


def table_format(file: File, format: str | None = None) -> tuple[str, bool]:
    """Its ending, and whether it is gzipped. An open file with no name gets CSV."""
    name = (f"table.{format.lstrip('.')}" if format else name_of(file, "table.csv").name).lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in SEPARATORS and not name.endswith((".xlsx", ".parquet")):
        raise InputError(
            f"Cannot tell a format from '{format or name_of(file)}'. End it in .csv or .tsv (with "
            "or without .gz), .xlsx or .parquet."
        )
    return suffix, name.endswith(".gz") and not isinstance(file, gzip.GzipFile)


def write(table: pd.DataFrame, path: File, format: str | None = None) -> None:
    """Write a table as CSV, TSV, xlsx or Parquet. Text stays text when a spreadsheet opens it.

    Args:
        table: Give any DataFrame.
        path: Give a path, or an open file. The ending of its name sets the format.
        format: Use the format with this ending, such as "xlsx", whatever the file's name.

    Returns:
        Nothing.

    Example:
        >>> centile.write(scores, "scores.xlsx")
    """
    write_runs(iter([table]), len(table), path, Workers(), format)


def write_runs(
    runs: Iterator[pd.DataFrame], rows: int, path: File, workers: Workers, format: str | None = None
) -> None:
    """A table of so many rows, which come in runs that have the same columns."""
    suffix, gzipped = table_format(path, format)
    runs = map(_with_plain_types, runs)
    with written(path) as stream:
        if suffix == ".xlsx":
            stream.write(_workbook(runs, rows))
        elif suffix == ".parquet":
            _write_parquet(runs, stream)
        else:
            with gzip.GzipFile("", "wb", 6, stream, 0) if gzipped else nullcontext(stream) as text:
                for k, table in enumerate(runs):
                    _write_text(table, text, SEPARATORS[suffix], workers, with_header=k == 0)
                    del table  # Or it would be held while the next is made.


def _with_plain_types(table: pd.DataFrame) -> pd.DataFrame:
    mixed = {name: "string" for name, dtype in table.dtypes.items() if dtype == np.dtype(object)}
    return table.astype(mixed) if mixed else table


def _write_parquet(runs: Iterator[pd.DataFrame], stream: Any) -> None:
    def converted(table: pd.DataFrame) -> pa.Table:
        arrow = pa.Table.from_pandas(table, preserve_index=False)
        attrs = {b"PANDAS_ATTRS": json.dumps(table.attrs)} if table.attrs else {}
        return arrow.replace_schema_metadata(arrow.schema.metadata | attrs)

    table = converted(next(runs))
    # Measured values hardly repeat, so looking for a dictionary of them is time lost.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(stream, table.schema, use_dictionary=repeating) as writer:
        writer.write_table(table)
        del table
        deque(map(writer.write_table, map(converted, runs)), 0)


def _workbook(runs: Iterator[pd.DataFrame], rows: int) -> bytes:
    """Packed in memory, since XlsxWriter leaves its zip open when a write fails."""
    first = next(runs)
    if not (rows < SHEET_ROWS and first.shape[1] <= SHEET_COLUMNS):
        raise InputError(
            f"{rows:,} rows by {first.shape[1]:,} columns do not fit a sheet of "
            f"{SHEET_ROWS:,} by {SHEET_COLUMNS:,}. Write .csv or .parquet, or use --wide."
        )
    table = pd.concat([first, *runs])
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="centile-", ignore_cleanup_errors=True) as folder:
        # Row by row in constant memory, which pandas' writer cannot do.
        settings = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": folder}
        book = Workbook(packed, settings)
        sheet = book.add_worksheet()
        try:
            _fill(sheet, table)
            book.close()
        except FileCreateError as error:
            # It wraps the OSError. Its frames hold the zip, which must close before `packed` does.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    return packed.getvalue()


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    sheet.freeze_panes(1, 0)
    rows = table.astype(object).where(table.notna(), None).itertuples(index=False, name=None)
    for number, row in enumerate(chain([table.columns], rows)):
        for column, cell in enumerate(row):
            if type(cell) in (int, float):
                sheet.write_number(number, column, cell)
            elif cell is not None:
                sheet.write_string(number, column, str(cell))


def _write_text(
    table: pd.DataFrame, stream: Any, separator: str, workers: Workers, with_header: bool
) -> None:
    columns = [_defused(pa.array(column, from_pandas=True)) for _, column in table.items()]
    names = _defused(pa.array([str(name) for name in table.columns])).to_pylist()
    special = f'["\r\n{separator}]'
    quoted = any(_is_text(column) and _any_match(column, special) for column in columns)
    if not quoted:  # Or numbers that are made text here would get quotes too.
        columns = list(map(_formatted_once, columns))
    rows = max(1024, CELLS_AT_ONCE // max(len(columns), 1))
    options = pa.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if quoted else "none",
        batch_size=rows,
    )
    if with_header:
        header = io.StringIO()
        csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
        stream.write(header.getvalue().encode())

    def formatted(batch: pa.RecordBatch) -> pa.Buffer:
        pa.csv.write_csv(batch, text := pa.BufferOutputStream(), options)
        return text.getvalue()

    # Formatting floats takes longer than working them out did, and lets go of the GIL.
    for some in batched(
        pa.table(columns, names=names).to_batches(rows), BATCHES_AT_ONCE, strict=False
    ):
        for text in workers.map(formatted, some):
            stream.write(text)


def _formatted_once(column: pa.Array) -> pa.Array:
    """Formatting floats takes most of the time, and a long table repeats its ages and the like."""
    if not pa.types.is_float64(column.type) or len(column) < 10 * SAMPLE:
        return column
    if len(pc.unique(column[:SAMPLE])) > SAMPLE / 4:
        return column
    distinct = pc.unique(column)
    return distinct.cast(pa.large_string()).take(pc.index_in(column, distinct))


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
