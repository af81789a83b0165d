"""Stop a table whose units or sex codes differ from the model's, before it gets wrong scores."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from centile.arrays import Array, spaced
from centile.data.ages import NOT_YEARS
from centile.data.dataset import Dataset
from centile.data.headers import PER_YEAR
from centile.data.sexes import check_undisputed, decoded, in_words, parse_codes
from centile.errors import InputError, listing
from centile.io.images import Stack
from centile.messages import how
from centile.model.beyond import beyond_by_cause
from centile.model.cells import Cells, Match, all_without_implausible, locate, names_in_table
from centile.model.needing_controls import without_those_needing_controls
from centile.model.plausibility import AGREEMENT, CLEAR_OF_ZERO, implausible, unit_words
from centile.model.population import announce_population
from centile.model.sex_codes import check_sex_codes
from centile.model.statuses import CODES
from centile.model.submodel import credits_of
from centile.notes import warn
from centile.options import Scoring
from centile.terms.variables import AGE, SEX, Numeric, take


def all_guarded(matches: Sequence[Match], dataset: Dataset, options: Scoring) -> list[Cells]:
    """As `locate`, for a table that the user gave."""
    if options.guards:
        located = _checked(matches, dataset, options)
    else:
        located = [locate(match, dataset, options.new_sites) for match in matches]
    if options.new_sites is None:
        announce_population(located)
    _announce_ranges(located)
    return located


def _announce_ranges(located: Sequence[Cells]) -> None:
    """Each part of ready norms has its own ages, so who is beyond them is said once for all."""
    parts = [cells for cells in located if cells.submodel.any_site]
    for cause, cells in beyond_by_cause(parts).items():
        lost = cells & ~np.hstack([np.isnan(each.values) for each in parts])
        if len(rows := np.flatnonzero(lost.any(axis=1))):
            measures = listing(np.array(names_in_table(parts))[lost.any(axis=0)], 3)
            credits = credits_of(each.submodel for each in parts) if cause.is_age else []
            text = f"No scores in {measures}, as {cause.words}: {parts[0].dataset.naming(rows)}."
            warn("not_scored", " ".join([text, *(each.instead for each in credits)]).strip())


def _checked(matches: Sequence[Match], dataset: Dataset, options: Scoring) -> list[Cells]:
    # Measures of one table that were split by kind are one table, so the first speaks for it.
    split = [k for k, match in enumerate(matches) if match.submodel.follows]
    same = {k for k in split[1:] if matches[k].submodel.coding == matches[split[0]].submodel.coding}
    located = [_located(match, dataset, options) for match in matches]
    # Published charts come a measure at a time, and one odd measure is not a table's unit.
    wholes: dict[object, list[Cells]] = defaultdict(list)
    for k, cells in enumerate(located):
        if k not in same or cells.submodel.credit:
            wholes[cells.submodel.credit or k].append(cells)
    for parts in wholes.values():
        check_measure_units(parts)
    # Images are judged whole, since disease may well empty a voxel.
    if not isinstance(dataset.values, Stack):
        located = list(map(without_those_needing_controls, all_without_implausible(located)))
    for k, cells in enumerate(located):
        sex = cells.columns.get(SEX) if k not in same and dataset.schema.sex_codes is None else None
        if sex and not in_words(dataset.labels(sex)):
            check_sex_codes(cells, sex.header)
    return located


def guarded(match: Match, dataset: Dataset, options: Scoring) -> Cells:
    return all_guarded([match], dataset, options)[0]


def _located(match: Match, dataset: Dataset, options: Scoring) -> Cells:
    submodel, declared = match.submodel, dataset.schema.sex_codes
    sex = match.columns.get(SEX) if SEX in submodel.variables else None
    if sex and (doubts := {*submodel.coding.disputed} - {*parse_codes(declared)}):
        check_undisputed(sex.header, decoded(dataset.labels(sex), {}), doubts)
    for name, variable in submodel.variables.items():
        if isinstance(variable, Numeric) and (column := match.columns.get(name)):
            check_covariate_unit(name, column.header, variable, dataset.numbers(column))
    return locate(match, dataset, options.new_sites)


def _unit_error(names: Sequence[str], power: int) -> InputError:
    return InputError(
        f"The values of {listing(names)} are {unit_words(power)}."
        + how(
            f" Multiply them by {10.0**-power:g}, or, if they are right as they are, use "
            "--no-guards (guards=False in Python).",
            "guards",
            columns=names,
        )
    )


def check_covariate_unit(name: str, header: str, variable: Numeric, values: Array) -> None:
    values = values[~np.isnan(values)]

    def share_inside(factor: float) -> float:
        return float(
            np.mean((values >= variable.low * factor) & (values <= variable.high * factor))
        )

    if not len(values) or share_inside(1) > 0.5:
        return
    median = float(np.median(values))
    if name == AGE:
        if median > NOT_YEARS >= variable.typical:
            likely = max(list(PER_YEAR)[1:], key=lambda unit: share_inside(PER_YEAR[unit]))
            raise InputError(
                f"The ages in '{header}' seem to be in {likely} (median {median:g}), but the "
                f"model's run from {variable.minimum:g} to {variable.maximum:g}. "
                + how(f"Declare them with --age-unit {likely} (age_unit= in Python).", "age_unit")
            )
        for unit, count in PER_YEAR.items():
            if variable.typical > NOT_YEARS >= median and share_inside(1 / count) >= AGREEMENT:
                raise InputError(
                    f"The ages in '{header}' seem to be in years (median {median:g}), but the "
                    f"model's seem to be in {unit}. Give them in the model's unit."
                )
    elif median * variable.typical > 0:
        power = round(np.log10(median / variable.typical))
        if abs(power) >= (1 if len(values) > 2 else 3) and share_inside(10.0**power) >= AGREEMENT:
            raise _unit_error([header], power)


def check_measure_units(parts: Sequence[Cells]) -> None:
    """A whole table in another unit stops the run. Anything less is implausible, cell by cell."""
    found, names, telling = [], [], 0
    for cells in parts:
        judged = (cells.status == 0) | (cells.status == CODES["out_of_support"])
        rows = spaced(np.flatnonzero(judged.any(axis=1)), 51)
        # A zero is the same in every unit.
        y, people = cells.values[rows], take(cells.covariates, rows)
        judged = judged[rows] & (y != 0)
        wrong, powers = implausible(cells.submodel, cells.measures, people, y, judged)
        clear = cells.submodel.floors[cells.measures] >= CLEAR_OF_ZERO
        found.append(powers)
        names += [cells.names[k] for k in np.flatnonzero(wrong.any(axis=0)).tolist()]
        telling += int(np.count_nonzero(judged & clear | wrong))
    powers = np.concatenate(found)
    # One person's one odd value may as well be a slip or a failed scan.
    powers = powers[(powers != 0) & ((np.abs(powers) >= 3) | (len(powers) >= 3))]
    if len(powers) and len(powers) >= AGREEMENT * telling:
        images = isinstance(parts[0].dataset.values, Stack)
        raise _unit_error(
            ["the images"] if images else names, int(np.sort(powers)[len(powers) // 2])
        )
