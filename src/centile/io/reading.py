"""Read whatever files and folders a user has, as one table."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from centile.data.cells import Labels
from centile.data.namesakes import told_apart
from centile.data.table import Table, with_sources
from centile.data.where import with_settings
from centile.errors import InputError, counted
from centile.io import bids, folders
from centile.io.files import is_path, name_of, read_bytes
from centile.io.tables import read_table
from centile.notes import inform
from centile.options import Data, Files, Source
lazy from centile.io.joining import Part, join_all
lazy from centile.io.scan_names import with_sessions
lazy from centile.io.segmentations import SYNTHSEG_TOTAL, read_subjects
lazy from centile.io.stacking import stack_alike
lazy from centile.io.stats_files import is_thomas
lazy from centile.io.tarballs import TARBALLS, add_subjects


def read_files(sources: Sequence[Source], options: Files) -> pd.DataFrame:
    if not sources:
        raise InputError("Name at least one file or folder to read.")
    if options.decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not '{options.decimal}'.")
    parts = []
    for name, frame in _tables(sources, options):
        rows, columns = counted(len(frame), "row"), counted(frame.shape[1], "column")
        inform("read", f"Read {name}: {rows}, {columns}.")
        frame = told_apart(frame, name)
        files = Labels(np.zeros(len(frame), dtype=np.intp), [name])
        parts.append(Part(name, with_sources(frame, files), options.id, options.visit))
    pa.default_memory_pool().release_unused()
    parts = stack_alike(parts) if parts[1:] else parts
    frame = join_all(parts) if parts[1:] else parts[0].frame
    return with_settings(Table(frame), options.set).frame() if options.set else frame


def as_table(data: Data, options: Files | None = None) -> Table:
    if isinstance(data, pd.DataFrame):
        return with_settings(Table(told_apart(data, "the table")), options.set if options else None)
    return Table(read_files(as_sources(data), options or Files()))


def as_sources(data: Data) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


def _tables(sources: Sequence[Source], options: Files) -> list[tuple[str, pd.DataFrame]]:
    tables, found, paths = [], folders.Found(), []
    opened: dict[Path, bytes] = {}

    def content(path: Path) -> bytes:
        return opened[path] if path in opened else read_bytes(path)

    for number, source in enumerate(sources, start=1):
        if isinstance(source, pd.DataFrame):
            named = any(name is not None and name not in source for name in source.index.names)
            frame = source.reset_index(drop=not named).rename(columns=lambda n: str(n).strip())
            tables.append((f"table {number}", frame))
        elif hasattr(source, "read"):
            # Uploads from different folders may share a name.
            path = name_of(source, f"file {number}")
            paths.append(path := f"file {number}" / path if path in opened else path)
            opened[path] = read_bytes(path, cast("IO[Any]", source))
        elif not is_path(source):
            kind = type(source).__name__
            raise InputError(f"Expected a DataFrame, a path or an open file, not {kind}.")
        elif Path(source).is_dir():
            inside = folders.search(Path(source))
            if not (inside.subjects or inside.bids or inside.tables):
                raise InputError(f"The folder {source} holds no segmentation files and no tables.")
            found.subjects |= inside.subjects
            paths += inside.bids + inside.tables
        else:
            paths.append(Path(source))

    sessions, plain = [], []
    for path in dict.fromkeys(paths):
        if folders.SESSIONS_FILE.fullmatch(path.name):
            sessions.append(path)
            continue
        if TARBALLS.fullmatch(path.name):
            add_subjects(content(path), path, found, opened)
            continue
        of_subject = folders.file_kind(path) and (path in opened or path.is_file())
        table = None if of_subject else read_table(content(path), path, options)
        if table is None:
            found.subjects[folders.subject_folder(path)].append(path)
        else:
            plain.append((path, table if path in opened else bids.with_sidecar(table, path)))
    tables += _named(plain)
    if sessions:
        tables += [
            ("the sessions files", frame) for frame in bids.read_sessions(sessions, opened, options)
        ]
    # One person may have a folder from each tool. Those are joined, like any two tables.
    for tool, of_thomas in (("the FreeSurfer folders", False), ("the THOMAS folders", True)):
        kinds = {folder: set(map(is_thomas, files)) for folder, files in found.subjects.items()}
        places = {folder.parent for folder, tools in kinds.items() if of_thomas in tools}
        subjects = {
            folder: [file for file in files if is_thomas(file) == of_thomas]
            for folder, files in found.subjects.items()
            if of_thomas in kinds[folder] or (not files and folder.parent in places)
        }
        if subjects:
            scans = read_subjects(subjects, opened, options.progress)
            tables.insert(0, (tool, with_sessions(scans, tables)))
    return tables


def _named(tables: Sequence[tuple[Path, pd.DataFrame]]) -> list[tuple[str, pd.DataFrame]]:
    """SynthSeg, run once for each person, calls every scan T1. Their folders tell them apart."""
    singles = [
        (path, frame) for path, frame in tables if len(frame) == 1 and SYNTHSEG_TOTAL in frame
    ]
    if len({frame.iloc[0, 0] for _, frame in singles}) < len(singles):
        homes = [folders.subject_folder(path) for path, _ in singles]
        if len(set(homes)) == len(homes):
            for (_, frame), name in zip(singles, folders.subject_ids(homes), strict=True):
                frame[frame.columns[0]] = name
    names = Counter(path.name for path, _ in tables)
    return [(path.name if names[path.name] == 1 else str(path), frame) for path, frame in tables]
