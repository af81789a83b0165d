"""Write the report of a model, a cohort, or each of some people."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from centile.analysis.findings import assessed
from centile.analysis.ties import ZRange, in_table_order, side_by_side, z_range
from centile.api.model import submodels_of
from centile.api.signatures import Paths, function
from centile.arrays import Array, split_by
from centile.data.dataset import Dataset
from centile.data.headers import ID
from centile.data.selection import Selection
from centile.data.where import EVERY_VALUE
from centile.errors import InputError, listing
from centile.io.files import file_names, is_path, name_of
from centile.io.reading import as_table
from centile.model.beyond import beyond_by_cause
from centile.model.cells import Cells
from centile.model.matching import cells_of, select_for
from centile.model.submodel import Submodel
from centile.options import Data, File, Report, as_list
from centile.parallel import Workers
from centile.reports.overview import cohort_page, model_page
from centile.reports.page import is_pdf, pdf_library
from centile.reports.person import PersonPage
lazy from centile.analysis.clinical.whole_person import against_controls

MAX_REPORTS = 100_000


@function(Report)
def report(options: Report) -> list[Path]:
    """Write a report on a person, a cohort or a model, as a web page or a PDF.

    A page needs no other file and no network. A person's earlier visits are the rows with the same
    ID.

    Returns:
        The paths of the files that were written.

    Example:
        >>> paths = centile.report(model, patients, person="synthetic-00200", output="person.html")
        >>> paths[0].name
        'person.html'
    """
    submodels, output, person = submodels_of(options.model), options.output, options.person
    wanted, path = [str(person)] if isinstance(person, int) else as_list(person), name_of(output)
    if is_pdf(output):
        pdf_library()  # Its absence is better known before the work than after.
    if options.data is None:
        if wanted:
            raise InputError("A person's report needs the table that they are in.")
        model_page(submodels, options.measures).save(output, options.figures)
        return Paths([path])
    workers, selection = Workers.of(options), selection_of(submodels, options.data, options)
    group = None if wanted else selection.group(options.group)
    located = cells_of(submodels, selection, options, options.measures, filter(None, [group]))
    located = in_table_order(located, submodels)
    dataset = located[0].dataset
    if not wanted and len(np.unique(dataset.person)) == 1:
        wanted = [EVERY_VALUE]
    visits = _visits(dataset, wanted) if wanted else []
    if dataset.undated and any(np.isnan(dataset.ages[rows]).any() for rows in visits):
        raise InputError(dataset.undated)
    latest = np.array([rows[-1] for rows in visits]) if wanted else np.arange(len(dataset))
    assessment = assessed(
        submodels, located, selection, options, workers, np.concatenate(visits or [latest])
    )
    if options.controls is not None:
        overall = against_controls(options.controls, assessment.names, assessment.z)
        assessment = replace(assessment, overall_centile=overall)
    if not wanted:
        z = ZRange(*side_by_side(located, (z_range(cells, workers) for cells in located)))
        cohort_page(located, z, group, options.threshold, assessment, options.labels).save(
            output, options.figures
        )
        return Paths([path])

    files: list[File] = [output]
    if is_path(output) and path.suffix.lower() not in (".html", ".htm", ".pdf"):
        files = [path / f"{name}.html" for name in _file_names(dataset, latest)]
    elif visits[1:]:
        raise InputError(
            f"That is {len(visits):,} people, so name a folder to write to, not {path}."
        )
    threshold, ends = options.threshold, np.cumsum([0, *map(len, visits)])

    def write(k: int) -> None:
        page = PersonPage(located, visits[k], assessment[ends[k] : ends[k + 1]], threshold)
        page.save(files[k], options.figures)

    workers.map(write, range(len(visits)), "Writing reports", long=len(visits) > 4)
    return Paths(map(name_of, files))


def selection_of(submodels: Sequence[Submodel], data: Data, options: Report) -> Selection:
    return select_for(submodels, as_table(data, options), options)


def located_in(submodels: Sequence[Submodel], selection: Selection, options: Report) -> list[Cells]:
    return in_table_order(cells_of(submodels, selection, options), submodels)


def causes_by_row(located: Sequence[Cells]) -> dict[int, tuple[str, bool]]:
    """Of the rows that have a cell out of range. Age comes before any other cause."""
    causes = sorted(beyond_by_cause(located).items(), key=lambda pair: pair[0].is_age)
    return {row: cause for cause, cells in causes for row in np.nonzero(cells.any(1))[0].tolist()}


def first_pages(
    submodels: Sequence[Submodel],
    selection: Selection,
    located: Sequence[Cells],
    options: Report,
    most: int | None,
) -> Iterator[tuple[Array, PersonPage]]:
    """The rows and the page of each of the first few people. Nothing is drawn or written."""
    visits = _visits(located[0].dataset, [EVERY_VALUE])[:most]
    assessment = assessed(
        submodels, located, selection, options, Workers.of(options), np.concatenate(visits)
    )
    for rows, end in zip(visits, np.cumsum([*map(len, visits)]), strict=True):
        yield rows, PersonPage(located, rows, assessment[end - len(rows) : end], options.threshold)


def _file_names(dataset: Dataset, rows: Array) -> list[str]:
    """By ID, and by site too where sites share an ID."""
    names = dataset.names[rows]
    if dataset.site is not None:
        names = names.where(~names.duplicated(keep=False), names + "_" + dataset.site.text()[rows])
    return file_names(names)


def _visits(dataset: Dataset, wanted: Sequence[str]) -> list[Array]:
    """Each person's rows, from the first visit."""
    scans, names, everyone = dataset.ids, dataset.names, wanted == [EVERY_VALUE]
    if not everyone and (absent := [n for n in wanted if n not in names and n not in scans]):
        column = f"'{dataset.roles[ID]}'" if ID in dataset.roles else "the row numbers"
        raise InputError(f"Nobody has the ID {listing(absent)}, going by {column}.")
    order = dataset.in_visit_order(
        np.flatnonzero(names.isin(wanted) | scans.isin(wanted) | everyone)
    )
    visits = split_by(order, dataset.person)
    if len(visits) > MAX_REPORTS:
        raise InputError(f"The limit is {MAX_REPORTS:,} reports at once, not {len(visits):,}.")
    return visits
