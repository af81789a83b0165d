"""Norms that have a name: the one that comes with centile, and those that are fetched."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from centile.errors import counted
from centile.io.archive import is_archive
from centile.io.files import is_path
from centile.model.credit import Credit
from centile.model.file import read_model, write_submodels
from centile.model.submodel import Submodel, combined
from centile.notes import inform, muted
from centile.options import Import
from centile.published.downloads import Download, cache_folder
from centile.version import __version__
lazy from centile.published import lifespan, pcn
lazy from centile.published.sources import imported

OPEN = "open"


class Size(NamedTuple):
    people: int
    age_low: float
    age_high: float
    measures: int

    @classmethod
    def of(cls, submodels: Sequence[Submodel]) -> Size:
        spans = [span for each in submodels for span in each.age_spans()[each.usable].tolist()]
        ages = round(min(low for low, _ in spans), 2), round(max(high for _, high in spans), 2)
        measures = sum(len(each.measures) for each in submodels)
        return cls(max(each.people for each in submodels), *ages, measures)


# A size is known before any download. The tests compare it with the files.
PUBLISHED = {
    "pcn": (
        Download(
            "pcn",
            "predictive-clinical-neuroscience/braincharts",
            "5a1a7822e6f54405b0a826cf137d584240af307c",
        ),
        Size(58_834, 2, 92, 326),
    ),
    "lifespan": (
        Download("lifespan", "brainchart/Lifespan", "4a6faa19b8fb7e11e2173fe11998ab3b87c8c5b4"),
        Size(77_157, -0.45, 100, 346),
    ),
}
NAMES = (OPEN, *PUBLISHED)


def norms_name(model: object) -> str | None:
    """A file of the same name comes first, so that no name takes the place of a user's model."""
    if is_path(model) and str(model).casefold() in NAMES and not Path(model).is_file():
        return str(model).casefold()
    return None


def named_submodels(name: str) -> list[Submodel]:
    file = Path(__file__).with_name(f"{OPEN}.centile") if name == OPEN else _converted(name)
    submodels = read_model(file)
    assert isinstance(submodels, Sequence)
    return [replace(each, any_site=True) for each in submodels]


def _model_file(name: str) -> Path:
    """Each release converts anew, from the files that are already there."""
    return cache_folder() / f"{name}-{__version__}.centile"


def _converted(name: str) -> Path:
    if is_archive(file := _model_file(name)):
        return file
    download, credit = PUBLISHED[name][0], _credits()[name]
    if missing := download.missing():
        count = counted(len(missing), "file")
        inform("download", f"Fetching '{name}' into {download.folder}, this once ({count}).")
    files = download.fetched()
    inform("licence", "\n".join(credit.lines()))
    with muted():
        write_submodels(file, combined(imported(files, Import())))
    return file


def _credits() -> dict[str, Credit]:
    return {credit.name: credit for credit in (pcn.CREDIT, lifespan.CREDIT)}


def catalogue() -> pd.DataFrame:
    """It fetches nothing."""
    bundled = named_submodels(OPEN)
    entries = [(bundled[0].credit, Size.of(bundled), True)]
    for name, credit in _credits().items():
        download, size = PUBLISHED[name]
        entries.append((credit, size, is_archive(_model_file(name)) or not download.missing()))
    return pd.DataFrame(
        {"name": credit.name, **size._asdict(), "software": credit.software}
        | {"licence": credit.licence, "at_hand": at_hand, "about": credit.about}
        for credit, size, at_hand in entries
        if credit
    )
