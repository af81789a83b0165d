"""Where a table's images are: a relative path starts from the folder of the file that gives it."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.table import Table
from centile.errors import InputError, listing
from centile.io import folders
from centile.io.files import is_path
from centile.io.reading import as_table
from centile.notes import muted, warn
from centile.options import Files, Source


def with_image_paths(
    table: Table, name: str, sources: Sequence[Source], options: Files
) -> tuple[Table, str, Array]:
    """The table with full paths, their header, and each row's Path or None."""
    header = table.require(name, "named as images")
    homes, strays = _homes(header, sources, options), []
    everywhere = list(dict.fromkeys(homes.values()))

    def full(cell: object, source: str) -> Path | None:
        if pd.isna(cell) or not (text := str(cell).strip()):
            return None
        # After a join, a row may be known by a file that did not give its path.
        places = [home / text for home in ([homes[source]] if source in homes else everywhere)]
        found = [path for path in dict.fromkeys(places) if os.path.exists(path)]  # noqa: PTH110
        if found[1:]:
            raise InputError(f"The image '{text}' could be {listing(found)}. Give full paths.")
        if not found and os.path.exists(text):  # noqa: PTH110 (Path's raises at a long name)
            strays.append(text)
        return (found or places)[0]

    files = pd.Index(table.sources.names).take(table.sources.codes[table.rows])
    paths = np.array(list(map(full, table[header], files, strict=True)), dtype=object)
    if strays:
        warn(
            "unreadable",
            f"Paths start from their table's folder, so the current folder's {listing(strays, 3)} "
            "will not be read. If those are meant, move the table here, or give full paths.",
        )
    if twice := [str(path) for path, count in Counter(paths).items() if path and count > 1]:
        warn("repeated", f"More than one row has the image {listing(twice, 3)}.")
    return table.changed(pd.DataFrame({header: [str(path or "") for path in paths]})), header, paths


def _homes(header: str, sources: Sequence[Source], options: Files) -> dict[str, Path]:
    """The folder of each table that has the column, under the names that its rows may have."""
    files: list[Path] = []
    homes: dict[str, Path] = {}
    for number, source in enumerate(sources, start=1):
        if is_path(source):
            inside = folders.search(Path(source)) if Path(source).is_dir() else None
            files += inside.bids + inside.tables if inside else [Path(source)]
        elif not isinstance(source, pd.DataFrame) or Table(source).find(header):
            homes[f"table {number}"] = Path.cwd()
    if len({*homes.values(), *(file.absolute().parent for file in files)}) > 1:
        with muted():
            files = [file for file in files if as_table(file, options).find(header)]
    named = [(file.name, file) for file in files] + [(str(file), file) for file in files]
    return homes | {name: file.absolute().parent for name, file in named} or {"": Path.cwd()}
