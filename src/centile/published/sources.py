"""Tell which kind of published norms each file holds, and pass it to its reader."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

import pandas as pd

from centile.errors import InputError
from centile.io.files import is_path, name_of, read_bytes
from centile.io.rds import is_rds
from centile.io.reading import as_table
from centile.model.submodel import Submodel
from centile.options import Import, Schema, Source
from centile.published.lifespan import lifespan_chart
from centile.published.lms import lms_submodels
from centile.published.pcn import SITE_LISTS, is_pcn, pcn_charts, site_list

type _Content = bytes | pd.DataFrame


def imported(sources: Sequence[Source], options: Import) -> list[Submodel]:
    files = [_opened(file) for source in sources for file in _files_in(source)]
    zips = [path for path, content in files if isinstance(content, bytes) and is_pcn(content, path)]
    lists = {
        path: sites
        for path, content in files
        if (zips or path.match(SITE_LISTS)) and (sites := _sites_in(content, path))
    }
    if lists and not zips:
        raise InputError(f"{next(iter(lists))} lists sites. Name the zip file of their charts too.")
    charts = [(path, content) for path, content in files if path not in lists]
    if not charts:
        raise InputError("Give FIT files, zip files of PCN charts, or LMS tables to import.")
    if options.name and (charts[1:] or zips):
        raise InputError("A name is for just one FIT file or LMS table.")
    return [each for chart in charts for each in _submodels(*chart, lists, options)]


def _files_in(source: Source) -> Iterator[Source]:
    if is_path(source) and (folder := Path(source)).is_dir():
        yield from sorted({*folder.glob("FIT_*"), *folder.glob("[!.]*.zip")})
    else:
        yield source


def _opened(source: Source) -> tuple[Path, _Content]:
    if isinstance(source, pd.DataFrame):
        return Path("value"), source
    path = name_of(source, "value")
    return path, read_bytes(path, None if is_path(source) else cast("IO[Any]", source))


def _sites_in(content: _Content, path: Path) -> tuple[str, ...]:
    if isinstance(content, pd.DataFrame) or content.startswith(b"PK\3\4") or is_pcn(content, path):
        return ()
    return () if is_rds(content, path) else site_list(content, path)


def _submodels(
    path: Path, content: _Content, lists: Mapping[Path, tuple[str, ...]], options: Import
) -> list[Submodel]:
    table: Any = content
    if isinstance(content, bytes):
        if is_rds(content, path):
            return [lifespan_chart(content, path, options.name, options.fs_version)]
        if is_pcn(content, path):
            beside = sorted(path.parent.glob(SITE_LISTS)) if path.is_file() and not lists else []
            found = {file: site_list(read_bytes(file), file) for file in beside}
            return [pcn_charts(content, path, lists or found)]
        table = io.BytesIO(content)
        table.name = str(path)
    name = options.name or path.name.partition(".")[0]
    return lms_submodels(as_table(table), name, Schema.of(options))
