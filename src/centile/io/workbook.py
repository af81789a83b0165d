"""Excel workbooks."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook

from centile.data.headers import TOP_ROWS, header_position, usual_role
from centile.errors import InputError, listing
from centile.io import merged_cells
from centile.io.files import LARGEST_FILE, too_large
from centile.messages import how

Grid = Sequence[Sequence[object]]

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def split_workbook(
    content: bytes, path: Path, sheet: str | None
) -> tuple[list[str], list[pa.ChunkedArray], set[int]]:
    """The header, the columns as text, and which of them Excel itself holds as numbers."""
    members = []
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(member.file_size for member in members) > LARGEST_FILE:
                raise too_large(path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        # calamine reads OpenDocument too, but refuses to look for its merged cells.
        excel = all(member.filename != "mimetype" for member in members)
        loaded = {n: book.get_sheet_by_name(n, load_merged_cells=excel) for n in book.sheet_names}
        sheets = {name: grid for name, each in loaded.items() if (grid := each.to_python())}
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path} is not an Excel workbook, or is damaged ({error}).") from None
    name = _chosen(sheets, path, sheet)
    grid, corners = sheets[name], loaded[name].merged_cell_ranges if excel else []
    merges = merged_cells.merges_in(grid, loaded[name].start or (0, 0), corners)
    merged_cells.fill_down(grid, merges)
    end = merged_cells.last_header_row(grid, header_position(_top(grid)), merges) + 1
    header, rows = merged_cells.with_headings(_top(grid[:end]), merges), grid[end:]
    body = [[row[k] for row in rows] for k in range(len(header))]
    columns = [
        pa.chunked_array([[_text(cell) or None for cell in cells]], pa.string()) for cells in body
    ]
    native = {k for k, cells in enumerate(body) if any(isinstance(cell, float) for cell in cells)}
    return header, columns, native


def _text(cell: object) -> str:
    """Excel holds whole numbers, such as IDs, as floats."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _top(grid: Grid) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in grid[:TOP_ROWS]]


def _chosen(sheets: Mapping[str, Grid], path: Path, wanted: str | None) -> str:
    def is_about_people(grid: Grid) -> bool:
        top = _top(grid)
        return any(usual_role(cell.strip()) for cell in top[header_position(top)])

    if not sheets:
        raise InputError(f"{path} is empty.")
    names = [name for name in sheets if wanted and name.casefold() == wanted.casefold()]
    if len(sheets) == 1 or not wanted:
        names = [name for name in sheets if is_about_people(sheets[name])] or list(sheets)
    if len(names) != 1:
        raise InputError(
            f"{path} has the sheets {listing(sheets)}. "
            + how("Choose one with --sheet (sheet= in Python).", "sheet", choices=sheets)
        )
    return names[0]
