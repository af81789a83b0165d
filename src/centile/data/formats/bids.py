"""BIDS sessions files, which name their subject only in the file name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from centile.data.formats.content import as_utf8, read_bytes
from centile.data.formats.tables import ReadOptions, table_from_text


def read_sessions(paths: Sequence[Path], options: ReadOptions) -> list[pd.DataFrame]:
    """One table for each distinct header, so that thousands of tiny files are parsed at once."""
    by_header: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        lines = [
            line for line in as_utf8(read_bytes(path), path).decode().splitlines() if line.strip()
        ]
        header, *rows = lines or ["session_id"]
        if not re.search("participant_id", header, re.IGNORECASE):
            subject = path.name.partition("_")[0]
            header, rows = f"participant_id\t{header}", [f"{subject}\t{row}" for row in rows]
        by_header[header] += rows
    name = paths[0] if len(paths) == 1 else Path("sub-*_sessions.tsv")
    return [
        table_from_text("\n".join([h, *rows]).encode(), name, options)
        for h, rows in by_header.items()
    ]
