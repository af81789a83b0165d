"""Split a text table into columns of text, whatever its separator."""

import csv
import re
from collections import Counter
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from centile.data.cells import NUMBER
from centile.data.headers import ID, TOP_ROWS, header_position, usual_role
from centile.errors import InputError, counted
from centile.notes import warn

# In order of preference: a file split by semicolons may have commas in every number.
SEPARATORS = ("\t", ";", "|", ",")
_MISSING = ["", "NA", "n/a", "N/A", "NaN", "nan"]
MAX_COLUMNS = 300_000
COLUMNS_AT_ONCE = 20_000
"""Arrow takes about 8 kB for each column that it is converting."""
TOP_BYTES, FEWEST_LINES, WIDE = 2**22, 8, 10_000


def split_text(
    text: bytes, source: str, decimal: str | None
) -> tuple[list[str], list[pa.ChunkedArray]]:
    """The header, and the columns below it: text, or floats where they plainly are."""
    lines = _top_lines(text)
    try:
        separator = _separator(lines)
        if separator is None:
            text, separator = _with_tabs(text.decode()).encode(), "\t"
            lines = _top_lines(text)
        reader = csv.reader(lines, delimiter=separator)
        found = list(
            islice(((row, reader.line_num) for row in reader if _holds_data(row)), TOP_ROWS)
        )
    except csv.Error as error:
        raise InputError(f"{source} is not a table of text ({error}).") from None
    if not found:
        raise InputError(f"{source} is empty.")
    rows = [row for row, _ in found]
    position = header_position(rows)
    header, body = rows[position], rows[position + 1 :]
    width = _usual_width(body) if body else len(header)
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if width == len(header) + 1:
        # Either every row ends in a separator, or R wrote row names with no header over them.
        trailing = not any(row[-1].strip() for row in body if len(row) == width)
        header = [*header, ""] if trailing else ["", *header]
    elif not any(name.strip() for name in header[width:]):
        header = header[:width]
    start = len("".join(lines[: found[position][1]]).encode())
    floats = _plain_fractions(header, body) if decimal != "," else []
    try:
        return header, _columns(text, start, separator, len(header), floats, source)
    except pa.ArrowInvalid:
        # Further down, one of those columns holds something else.
        return header, _columns(text, start, separator, len(header), [], source)


def _plain_fractions(header: list[str], rows: list[list[str]]) -> list[int]:
    """Columns that start with numbers such as 2.5, which the parser converts fastest itself."""
    rows = [row for row in rows if len(row) == len(header)]
    enough = FEWEST_LINES if len(header) >= WIDE else TOP_ROWS
    if len(rows) < enough / 2 or any("," in "".join(row) for row in rows):
        return []
    columns = ("\n".join(cells) + "\n" for cells in zip(*rows, strict=True))
    numbers = re.compile(rf"(?:(?:{NUMBER}|{'|'.join(_MISSING)})\n)*")
    return [
        k
        for k, cells in enumerate(columns)
        if "." in cells and numbers.fullmatch(cells) and usual_role(header[k]) != ID
    ]


def _top_lines(text: bytes) -> list[str]:
    """Fewer of a very wide table, whose cells would take far more memory as Python's strings."""
    size = 1 << 16
    while True:
        lines = text[:size].splitlines(keepends=True)
        if size >= len(text):
            break
        lines.pop()  # It may be cut short.
        if len(lines) >= (5 * TOP_ROWS if size < TOP_BYTES else FEWEST_LINES):
            break
        size *= 2
    return [line.decode() for line in lines[: 5 * TOP_ROWS]]


def _holds_data(row: list[str]) -> bool:
    return any(cell.strip() for cell in row) and not (len(row) == 1 and row[0].startswith("#"))


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if len(row) > 1) or Counter([1])
    return max(reversed(widths), key=widths.__getitem__)


def _separator(lines: list[str]) -> str | None:
    """The one that splits the most lines alike, header included. None means runs of spaces."""
    sample = [line for line in lines if line.strip() and not line.startswith("# ")][:TOP_ROWS]

    def lines_alike(widths: list[int]) -> int:
        counts = Counter(width for width in widths if width > 1)
        return max(
            (count + min(counts[width - 1], 1) for width, count in counts.items()), default=0
        )

    def widths(separator: str) -> list[int]:
        try:
            return [len(row) for row in csv.reader(sample, delimiter=separator)]
        except csv.Error:  # By a wrong one, a wide table's line is too long for a field.
            return []

    alike = {separator: lines_alike(widths(separator)) for separator in SEPARATORS}
    best = max(alike, key=alike.__getitem__)
    spaced = lines_alike([len(line.split()) for line in sample])
    # Spaces win only when nothing else is near: they turn up inside cells all the time.
    return None if spaced > alike[best] and alike[best] <= max(1, len(sample) / 2) else best


def _with_tabs(text: str) -> str:
    def cells(line: str) -> list[str]:
        if line.startswith("#"):
            return []
        if '"' not in line:
            return line.split()
        row = next(
            csv.reader([line.strip().replace("\t", " ")], delimiter=" ", skipinitialspace=True)
        )
        return ['"' + cell.replace('"', '""') + '"' for cell in row]

    return "\n".join("\t".join(cells(line)) for line in re.split("\r\n?|\n", text))


def _columns(
    text: bytes, start: int, separator: str, width: int, floats: list[int], source: str
) -> list[pa.ChunkedArray]:
    names = [str(k) for k in range(width)]
    notes: list[pa.csv.InvalidRow] = []
    ragged: list[pa.csv.InvalidRow] = []

    def judge(row: pa.csv.InvalidRow) -> str:
        if row.text.strip(f'{separator} "\t\x1a'):
            (notes if row.actual_columns == 1 or row.text.startswith("#") else ragged).append(row)
        return "error" if ragged else "skip"

    body, numeric = pa.py_buffer(text).slice(start) or b"\n", set(floats)
    narrow = width <= COLUMNS_AT_ONCE

    def read(some: range) -> list[pa.ChunkedArray]:
        notes.clear()
        types = {names[k]: pa.float64() if k in numeric else pa.string() for k in some}
        table = pa.csv.read_csv(
            pa.BufferReader(body),
            # Other threads would each keep the memory that they had used.
            pa.csv.ReadOptions(
                column_names=names, block_size=2**24 if narrow else 2**26, use_threads=narrow
            ),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=b'"' in text, invalid_row_handler=judge
            ),
            pa.csv.ConvertOptions(
                column_types=types, null_values=_MISSING, include_columns=list(types)
            ),
        )
        return list((table if narrow else table.combine_chunks()).columns)

    try:
        starts = range(0, width, COLUMNS_AT_ONCE)
        columns = [c for k in starts for c in read(range(width)[k : k + COLUMNS_AT_ONCE])]
    except pa.ArrowInvalid as error:
        if floats and not ragged:
            raise
        if not ragged:
            raise InputError(f"{source} is not a table of text ({error}).") from None
        row = ragged[0]
        whole_line = re.search(rb"[\r\n]%b[\r\n]" % re.escape(row.text.encode()), text)
        line = len(text[: whole_line.start() + 2 if whole_line else None].splitlines())
        raise InputError(
            f"{source}, line {line}: {row.actual_columns} cells under a header of {width} "
            f"('{row.text[:40]}'). Is the file cut short, or a quote or separator out of place?"
        ) from None
    if notes:
        warn(
            "skipped",
            f"{source}: skipped {counted(len(notes), 'line')} of plain text, such as "
            f"'{notes[0].text[:40]}'.",
        )
    return columns
