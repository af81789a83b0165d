"""The head of a person's page: who, compared with whom, and how the scanner was treated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.data.plain_names import structure_name, unit_of
from centile.data.regions import is_head_size, region
from centile.errors import counted, listing, number
from centile.model.cells import Cells
from centile.model.credit import Credit
from centile.model.population import as_population, gain_words
from centile.model.sites import ADJUSTMENTS
from centile.model.submodel import credits_of
from centile.model.summary import people_behind
from centile.reports.figures import SEX_WORDS
from centile.reports.readings import Reading
from centile.reports.sketch import thin_stretches
from centile.terms.variables import AGE, SEX, SITE, levels_of

THIN_SHARE = 0.25
"""Of the measures, which must have few people of an age for the page to warn of it."""
SCANNER = {
    "none": "Not allowed for. If the norms were not made on it, every score may be shifted.",
    "fitted": "One that the norms were made on, and allowed for.",
    "adapted": "The norms were adapted to it, on {controls} from there.",
    "average": "Taken to be average. If it is not, every score is shifted.",
}


class Facts(NamedTuple):
    person: list[str]
    reference: list[str]
    site: str
    scanner: list[str]
    thin: bool
    """Whether the reference has few people of this age."""
    credits: list[Credit]
    blank: list[str]
    """The covariates that the person lacks."""
    population: bool
    """Whether any score allows for the whole spread of scanners."""


def facts_of(parts: Sequence[Cells], readings: Sequence[Reading]) -> Facts:
    scored = [each for each in readings if each.scored]
    used = [cells for cells in parts if (cells.status[-1] == 0).any()]
    given = {
        name: _value(cells, name) for cells in reversed([*used, *parts]) for name in cells.columns
    }
    site, ages = given.pop(SITE, ""), parts[0].ages
    first = ", ".join(filter(None, [given.pop(SEX, ""), given.pop(AGE)]))
    person = [first[:1].upper() + first[1:], *given.values()]
    if len(ages) > 1:
        person.append(f"Earlier visits: at age {listing(map(_age, ages[:-1]), 6)}")
    sparse = [
        any(first <= cells.ages[-1] <= last for first, last in thin_stretches(cells.submodel, k))
        for cells in used
        for k in cells.measures[cells.status[-1] == 0]
    ]
    thin = sum(sparse) > THIN_SHARE * len(sparse)
    reference = _reference(used or parts, np.array([each.people for each in scored or readings]))
    latest = [cells.take(np.array([len(ages) - 1])) for cells in used]
    scanner = _scanner([cells for cells in latest if not as_population(cells)])
    scanner += filter(None, [gain_words(latest)])
    unknown = any(map(as_population, latest))
    credits = credits_of(cells.submodel for cells in used or parts)
    return Facts(
        list(filter(None, person)),
        reference,
        site,
        scanner,
        thin,
        credits,
        _blank_covariates(parts),
        unknown,
    )


def _age(years: float) -> str:
    return f"{round(years, 1 if years >= 2 else 2):g}"


def _value(cells: Cells, name: str) -> str:
    if name == AGE:
        return f"age {_age(cells.ages[-1])}" if cells.ages[-1] > -1 else ""
    column = cells.columns[name]
    typed = cells.dataset.carried.get(column.header)
    value = cells.dataset.numbers(column)[-1] if typed is None else typed.iloc[-1]
    if pd.isna(value):
        return ""
    is_number = isinstance(value, float) or (column.kind == "number" and not isinstance(value, str))
    text = number(value) if is_number else str(value)
    if name == SEX:
        levels = levels_of(cells.submodel.variables, SEX)
        level = (
            levels[cells.covariates[SEX][-1]] if levels and (cells.status[-1] == 0).any() else ""
        )
        return SEX_WORDS.get(level) or SEX_WORDS.get(text, f"sex {text}")
    if name == SITE:
        return text
    if region(column.header) and not isinstance(value, str):
        return f"{structure_name(column.header)} {text} {unit_of(column.header, value)}"
    return f"{column.header} {text}"


def _reference(parts: Sequence[Cells], sizes: np.ndarray) -> list[str]:
    submodels = [cells.submodel for cells in parts]
    source = people_behind(sizes) if sizes.all() else "a published table"
    first, last = min(s.age.minimum for s in submodels), max(s.age.maximum for s in submodels)
    names = (
        "head size"
        if is_head_size(header := each.headers[name])
        else name
        if name in (AGE, SEX)
        else header
        for each in submodels
        for name in each.variables
        if name != SITE
    )
    *some, final = dict.fromkeys(names)
    allowed = f"{', '.join(some)} and {final}" if some else final
    named = "".join(f"'{credit.name}', " for credit in credits_of(submodels))
    return [
        f"Norms {named}from {source}",
        f"Aged {_age(first)} to {_age(last)}, allowing for {allowed}",
    ]


def _scanner(parts: Sequence[Cells]) -> list[str]:
    rules = [ADJUSTMENTS[cells.site_adjustment[0]] for cells in parts]
    sizes = [
        each.submodel.adaptation.controls[
            each.covariates[SITE][0] - len(each.submodel.reference_sites)
        ]
        for each, rule in zip(parts, rules, strict=True)
        if rule == "adapted"
    ] or [0]
    controls = f"{min(sizes)} to " * (min(sizes) < max(sizes)) + counted(max(sizes), "control")
    return [SCANNER[rule].format(controls=controls) for rule in dict.fromkeys(rules)]


def _blank_covariates(parts: Sequence[Cells]) -> list[str]:
    blank = (
        "head size" if is_head_size(column.header) else column.header
        for cells in parts
        for name, column in cells.columns.items()
        if name != SITE and not _value(cells, name)
    )
    return list(dict.fromkeys(blank))
