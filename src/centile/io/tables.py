"""Read one table from a file of text, an Excel workbook or Parquet."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from centile.arrays import Array
from centile.data.cells import numbers
from centile.data.headers import FREESURFER_CORNER, ID, ROW_INDEX, plain, usual_role
from centile.data.regions import tagged
from centile.data.table import Origin
from centile.errors import InputError
from centile.io import layouts, workbook
from centile.io.delimited import split_text
from centile.io.files import LARGEST_FILE, as_utf8, too_large
from centile.io.long_tables import spread
from centile.io.spelling import typed_table
from centile.notes import inform, warn
from centile.options import Files
lazy from centile.io.stats_files import STATS_SIGNATURE

COLUMNS_AT_ONCE = 5_000
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|std|stdev|min|max):?", re.I)


def read_table(content: bytes, path: Path, options: Files) -> pd.DataFrame | None:
    """None for a subject's stats file."""
    if STATS_SIGNATURE.search(content, 0, 4096):
        return None
    if content.startswith(b"PAR1"):
        return spread(_tidy(_parquet(content, path), path), path, options)
    if content.startswith(workbook.SIGNATURES):
        header, columns, native = workbook.split_workbook(content, path, options.sheet)
        return _typed(header, columns, path, options, native)
    header, columns = split_text(as_utf8(content, path), str(path), options.decimal)
    del content  # Its memory can then hold the numbers.
    return _typed(header, columns, path, options)


def table_from_text(text: bytes, path: Path, options: Files) -> pd.DataFrame:
    return _typed(*split_text(text, str(path), options.decimal), path, options)


def _typed(
    header: list[str],
    columns: list[pa.ChunkedArray],
    path: Path,
    options: Files,
    native: Collection[int] = (),
) -> pd.DataFrame:
    """`native` are the columns that a workbook holds as numbers."""
    header = [re.sub(r"^('(?=[=+\-@])|# *)", "", " ".join(name.split())) for name in header]
    with_points = {*native, *(k for k, column in enumerate(columns) if column.type == pa.float64())}
    if layouts.is_transposed(header, columns):
        header, columns = layouts.transposed(header, columns, path)
        with_points = set(range(1, len(header)) if with_points else ())
    elif layouts.is_described(header, columns):
        inform("layout", f"{path}: skipped the row of descriptions under the header.")
        columns = [column[1:] for column in columns]
    fractions = [name for name in header if re.fullmatch(r"-?\d+[.,]\d+", name)]
    if 3 * len(fractions) >= len(header) and not any(map(usual_role, header)):
        raise InputError(
            f"{path} has no header row: it starts with numbers such as {fractions[0]}."
        )
    named = plain(options.id or "") or None
    as_text = {k for k, name in enumerate(header) if usual_role(name) == ID or plain(name) == named}
    table = typed_table(header, columns, as_text, with_points, options.decimal, str(path))
    return spread(_tidy(table, path), path, options)


def _parquet(content: bytes, path: Path) -> pd.DataFrame:
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        if 4 * file.metadata.num_rows * file.metadata.num_columns > LARGEST_FILE:
            raise too_large(path)
        schema = file.schema_arrow
        wide = COLUMNS_AT_ONCE < len(set(schema.names)) == len(schema)
        return _in_batches(file, schema) if wide else _as_frame(file.read())
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is not a Parquet table, or is damaged ({error}).") from None


def _as_frame(arrow: pa.Table) -> pd.DataFrame:
    table = arrow.to_pandas()
    unnamed_numbers = table.index.names == [None] and table.index.dtype.kind == "i"
    return table.reset_index(drop=unnamed_numbers, allow_duplicates=True).rename(columns=str)


def _in_batches(file: Any, schema: pa.Schema) -> pd.DataFrame:
    """Arrow takes several kilobytes for each column that it holds, however few the rows."""
    floats = [field.name for field in schema if pa.types.is_floating(field.type)]
    others = [field.name for field in schema if not pa.types.is_floating(field.type)]
    notes, index = schema.metadata or {}, []
    if b"pandas" in notes:
        # pandas describes every column, and Arrow would go through them all.
        unwanted = set(floats)
        described = json.loads(
            notes[b"pandas"], object_hook=lambda d: None if d.get("field_name") in unwanted else d
        )
        described["columns"] = list(filter(None, described["columns"]))
        notes[b"pandas"], index = json.dumps(described), described["index_columns"]
    first = _as_frame(file.read(others).replace_schema_metadata(notes))
    batches = (
        file.read(floats[k : k + COLUMNS_AT_ONCE], use_threads=False).replace_schema_metadata()
        for k in range(0, len(floats), COLUMNS_AT_ONCE)
    )
    table = pd.concat([first, *(batch.to_pandas() for batch in batches)], axis=1)
    table.attrs = first.attrs
    # What was pandas' index comes first, as in any other table.
    place = {name: k for k, name in enumerate(schema.names) if name not in index}
    return table.iloc[:, np.argsort([place.get(name, -1) for name in table], kind="stable")]


def _tidy(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop empty rows and nameless empty columns, and give every column a name of its own."""
    origin = Origin.of(table)
    corner = next(iter(table.columns), "")
    parcellation = corner if FREESURFER_CORNER.fullmatch(corner) else ""
    kept: dict[str, int] = {}
    header = layouts.with_side_and_kind(list(table.columns))
    unwanted = layouts.nda_bookkeeping(header, path)
    origin.about_people += ["collection_id"] if unwanted and "collection_id" in header else []
    for k, name in enumerate(header):
        if k in unwanted or (not name and table.iloc[:, k].isna().all()):
            continue
        name = (tagged(name, parcellation) if parcellation else name) or f"Unnamed: {k}"
        name = f"Unnamed: {k}" if name in kept and ROW_INDEX.fullmatch(name) else name
        if name not in kept:
            kept[name] = k
            continue
        first, again = table.iloc[:, kept[name]], table.iloc[:, k]
        if _is_blank(first):
            kept[name] = k
        elif not (_is_blank(again) or first.equals(again)):
            message = f"{path} has two different columns named '{name}'. Rename or remove one."
            if usual_role(name):
                raise InputError(message)
            kept[f"{name} (column {k + 1})"] = k
            origin.conflicts[name] = (message, [])
    if not kept:
        raise InputError(f"{path} is empty.")
    rows = np.array(table.iloc[:, :5].notna().any(axis=1))
    if not rows.all():
        rows[~rows] = table[~rows].notna().any(axis=1)
    _drop_totals(table, rows, path)
    if len(kept) < table.shape[1] or not rows.all():
        table = table.iloc[rows, list(kept.values())].reset_index(drop=True)
    return origin.attached_to(table.set_axis(list(kept), axis=1))


def _drop_totals(table: pd.DataFrame, rows: Array, path: Path) -> None:
    """A spreadsheet's closing rows of sums and means are not people."""
    for row in np.flatnonzero(rows)[:0:-1]:
        words = [cell for cell in table.iloc[row, :5] if isinstance(cell, str)]
        if not (words and _TOTAL.fullmatch(words[0])):
            return
        warn("skipped", f"{path}: skipped the closing row '{words[0]}'.")
        rows[row] = False


def _is_blank(column: pd.Series) -> bool:
    return bool(np.all(column.isna() | (numbers(column) == 0)))
