"""What a programmer would see in their own table or output, and the app must ask or say."""

from contextlib import suppress
from typing import NamedTuple

import centile
from centile.api.report import causes_by_row, first_pages, located_in, selection_of
from centile.data.cells import labels
from centile.data.evidence import is_healthy
from centile.data.measures import select_measures
from centile.data.regions import region
from centile.data.selection import Selection, select_table
from centile.data.sexes import decoded, parse_codes
from centile.data.sides import is_derived
from centile.errors import InputError, counted, listing
from centile.io.reading import as_table
from centile.messages import how
from centile.options import Report, Schema
from centile.terms.variables import SEX
from centile.web.pool import tell_progress
from centile.web.same_scans import shared_scans
from centile.web.work import ONE_SEX, SAME_SCANS, Work

FEW = 0.1
"""Controls who are only this share of the people being scored are no cause to ask."""
MAX_JUDGED = 50
"""A verdict needs a person's whole page, so further people wait until they are asked for."""


class Verdict(NamedTuple):
    headline: str
    odd: bool
    is_latest: bool
    """A report is of a person's latest visit."""
    blank: list[str]
    """The measures that the report misses."""


class Look(NamedTuple):
    unrecognised: list[str]
    """Columns of numbers."""
    verdicts: dict[int, Verdict]
    causes: dict[int, tuple[str, bool]]
    """Why values are out of range, and whether by age. Both are by the row's place."""


def _options(work: Work, slot: str) -> Report:
    """Of these, only the ways to read and score a table are used."""
    return Report(work.norms, **work.options(centile.report, slot), output="")


def _selection(work: Work, slot: str) -> Selection | None:
    options, where = _options(work, slot), work.options(centile.fit, slot).get("where")
    try:
        return select_table(as_table(work.sources(slot), options), Schema.of(options), where)
    except InputError:
        return None  # The work itself will meet this, and say it with its notes.


def vet_sexes(work: Work, slot: str) -> None:
    """Two codes for one sex, and none for the other, is nearly always a slip of the mouse."""
    work.slot, answers = slot, work.answers.get(slot, {})
    codes = parse_codes(answers.get("sex_codes") or None)
    if len(codes) > 1 and len({*codes.values()}) == 1 and not answers.get(ONE_SEX):
        raise InputError(
            f"You gave the same sex for each of the codes {listing(codes)}. Change one, or say "
            "that this is right." + how("", "sex_codes", ONE_SEX)
        )


def vet_healthy(work: Work, slot: str) -> None:
    """Ask about a table of people who are to be taken as healthy."""
    vet_sexes(work, slot)
    work.slot, options = slot, _options(work, slot)
    if (selection := _selection(work, slot)) is None:
        return
    selection.refuse_patients()
    diagnosis = {selection.diagnosis} - selection.taken
    for name in filter(None, [*diagnosis, *selection.patient_columns()]):
        groups = labels(selection.table[name]).names
        if name not in selection.filters and groups and not any(map(is_healthy, groups)):
            raise InputError(
                f"The column '{name}' says “{listing(groups)}”, and centile does not know that "
                "to mean healthy. Tick those who are. If these are patients, use other files."
                + how("", "where", columns=[name])
            )
    if slot == "controls" and not work.answers.get(slot, {}).get(SAME_SCANS):
        _refuse_same_scans(work, selection)
    if slot == "cohort" and (header := selection.roles.get(SEX)):
        codes = decoded(labels(selection.table[header]), parse_codes(options.sex_codes)).names
        if codes and not {"F", "M"} & {*codes}:
            raise InputError(
                f"The column '{header}' has the codes {listing(codes)}. Say which is which, since "
                "other tables may use them the other way round." + how("", "sex_codes", "sex")
            )


def _refuse_same_scans(work: Work, controls: Selection) -> None:
    """People who are compared with themselves have no findings."""
    groups = labels(controls.table[controls.diagnosis]).names if controls.diagnosis else []
    if groups and all(map(is_healthy, groups)):
        return  # A study is often scored whole, against those that it calls its controls.
    if (people := _selection(work, work.scored)) is None:
        return
    shared, scored = shared_scans(people, controls), len(people.table)
    if shared > scored / 2 or shared > max(len(controls.table) / 2, FEW * scored):
        raise InputError(
            f"The same {counted(shared, 'scan')} {'is' if shared == 1 else 'are'} among both the "
            f"controls ({len(controls.table):,}) and the people to score ({scored:,}). Controls "
            "are taken to be healthy, so if these are patients, their findings would vanish. "
            "Remove the controls, or say that they are healthy." + how("", SAME_SCANS)
        )


def second_look(work: Work, model: centile.Model, judge: bool) -> Look:
    options, verdicts = _options(work, work.scored), {}
    selection = selection_of(model.submodels, work.sources(work.scored), options)
    most = None if work.thorough else MAX_JUDGED
    located = located_in(model.submodels, selection, options)
    pages = first_pages(model.submodels, selection, located, options, most) if judge else ()
    with suppress(InputError):  # A report that cannot be written says why when it is opened.
        for rows, page in pages:
            blank = [each.name for each in page.lacking]
            for row in rows.tolist():
                verdicts[row] = Verdict(page.headline, page.odd, bool(row == rows[-1]), blank)
            if work.thorough:
                tell_progress("Checking each person", len(verdicts), len(selection.table))
    return Look(_unrecognised(selection, model), verdicts, causes_by_row(located))


def _unrecognised(selection: Selection, model: centile.Model) -> list[str]:
    table = selection.table
    numeric, _ = select_measures(table, None, selection.taken)
    if not (unknown := [name for name in numeric if not (region(name) or is_derived(name))]):
        return []
    names = [name for each in model.submodels for name in (*each.measures, *each.headers.values())]
    used = {table.find(name) for name in names if not region(name)}
    return [name for name in unknown if name not in used]
