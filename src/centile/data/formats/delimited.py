"""Split a text table into columns of text, whatever its separator."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from centile.data.formats.header_row import TOP_ROWS, header_position
from centile.errors import InputError, counted
from centile.notes import log

# In order of preference: a file split by semicolons may have commas in every number.
SEPARATORS = ("\t", ";", "|", ",")
MOST_COLUMNS = 300_000


def split_text(text: str, source: str) -> tuple[list[str], list[pa.ChunkedArray]]:
    """The header, and the columns below it with null for empty cells."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    lines = _top_lines(text)
    try:
        separator = _separator(lines)
        if separator is None:
            text, separator = _with_tabs(text), "\t"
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
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if width == len(header) + 1:
        # Either every row ends in a separator, or R wrote row names with no header over them.
        trailing = not any(row[-1].strip() for row in body if len(row) == width)
        header = [*header, ""] if trailing else ["", *header]
    elif not any(name.strip() for name in header[width:]):
        header = header[:width]
    start = sum(map(len, lines[: found[position][1]]))
    return header, _columns(text, start, separator, len(header), source)


def _top_lines(text: str) -> list[str]:
    return [line[0] for line in islice(re.finditer(r".*\n|.+", text), 5 * TOP_ROWS)]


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

    alike = {
        separator: lines_alike([len(row) for row in csv.reader(sample, delimiter=separator)])
        for separator in SEPARATORS
    }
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

    return "\n".join("\t".join(cells(line)) for line in text.split("\n"))


def _columns(
    text: str, start: int, separator: str, width: int, source: str
) -> list[pa.ChunkedArray]:
    names = [str(k) for k in range(width)]
    notes: list[pa.csv.InvalidRow] = []
    ragged: list[pa.csv.InvalidRow] = []

    def judge(row: pa.csv.InvalidRow) -> str:
        if row.text.strip(f'{separator} "\t\x1a'):
            (notes if row.actual_columns == 1 or row.text.startswith("#") else ragged).append(row)
        return "error" if ragged else "skip"

    try:
        table = pa.csv.read_csv(
            io.BytesIO((text[start:] + "\n").encode()),
            pa.csv.ReadOptions(column_names=names, block_size=2**26, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{source} is not a table of text ({error}).") from None
        row = ragged[0]
        place = text.find(f"\n{row.text}\n", start - 1)
        line = text.count("\n", 0, place if place >= 0 else text.rfind(row.text)) + 1 + (place >= 0)
        raise InputError(
            f"{source}, line {line}: {row.actual_columns} cells under a header of {width} "
            f"('{row.text[:40]}'). Is the file cut short, or a quote or separator out of place?"
        ) from None
    if notes:
        log.warning(
            f"{source}: skipped {counted(len(notes), 'line')} of plain text, such as "
            f"'{notes[0].text[:40]}'."
        )
    return list(table.columns)
