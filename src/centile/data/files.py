"""Read one table from a file."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from centile.data.delimited import split_text
from centile.data.output import PathLike
from centile.data.roles import ID, plain, usual_role
from centile.data.spelling import typed_table
from centile.errors import InputError

LARGEST_FILE = 2**31
"""In bytes, once unpacked."""


def read_bytes(path: PathLike) -> bytes:
    limit = f"{path} is over the limit of {LARGEST_FILE >> 30} GB. Split it by columns."
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise InputError(limit)
        with pa.input_stream(path, "gzip" if str(path).lower().endswith(".gz") else None) as stream:
            parts = []
            while part := stream.read(2**24):
                parts.append(part)
                if len(parts) > LARGEST_FILE >> 24:
                    raise InputError(limit)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    return b"".join(parts)


def decode(content: bytes, path: PathLike) -> str:
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is not a text file in UTF-8, UTF-16 or Windows-1252.")
    return text


def read_table(path: PathLike, id: str | None = None, decimal: str | None = None) -> pd.DataFrame:
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not '{decimal}'.")
    header, columns = split_text(decode(read_bytes(path), path), str(path))
    header = [name.strip().removeprefix("'") for name in header]
    as_text = [
        k
        for k, name in enumerate(header)
        if usual_role(name) == ID or (id and plain(name) == plain(id))
    ]
    table = typed_table(header, columns, as_text, decimal, str(path))
    empty = table.isna()
    unnamed = (table.columns == "") & empty.all().to_numpy()
    keep = ~empty.all(axis=1).to_numpy()
    if unnamed.any() or not keep.all():
        table = table.loc[keep, ~unnamed].reset_index(drop=True)
    return table
