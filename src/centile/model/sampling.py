"""Draw a synthetic cohort from a model."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.headers import plain
from centile.data.regions import is_anatomy
from centile.data.roles import NO_COLUMN
from centile.data.table import Table
from centile.data.where import pairs
from centile.errors import InputError, listing
from centile.model.cells import MAX_CELLS
from centile.model.curves import level_values, settings
from centile.model.matching import cells_of
from centile.model.site_ages import SiteAges
from centile.model.submodel import Submodel
from centile.notes import muted, warn
from centile.options import Scoring, Where
from centile.terms.variables import AGE, SITE, Factor

SITE_DRAWS = 50
RANGE_IN_SDS = 6.5
"""Only a covariate's range and median are kept, and a large sample's range is about this."""


def sample(submodels: Sequence[Submodel], people: int, at: Where | None, seed: int) -> pd.DataFrame:
    cells = people * sum(len(submodel.measures) for submodel in submodels)
    if not 0 < cells <= MAX_CELLS or seed < 0:
        raise InputError(f"A sample has 1 to {MAX_CELLS:,} values, and a seed of 0 or more.")
    rng, given = np.random.default_rng(seed), pairs(at, "--at")
    youngest, oldest = max(p.age.minimum for p in submodels), min(p.age.maximum for p in submodels)
    if youngest > oldest:
        raise InputError("The model's parts share no ages, so no one could have all its measures.")
    columns: dict[str, object] = {"id": [f"synthetic-{k}" for k in range(people)]}
    drawn, unused = set(), set(given)
    # A fitted part knows more of its people than an imported one.
    for submodel in sorted(submodels, key=lambda each: each.demographics is None):
        known = {plain(name) for name in (*submodel.variables, *submodel.headers.values())}
        fixed = settings(submodel, {k: v for k, v in given.items() if plain(k) in known}, True)
        unused -= {key for key in given if plain(key) in known}
        for name, variable in submodel.variables.items():
            if name not in drawn and (name not in submodel.assumed or name in fixed):
                drawn.add(name)
                values = (
                    np.full(people, fixed[name])
                    if name in fixed
                    else _draw(submodel, name, people, rng, (youngest, oldest))
                )
                named = (
                    level_values(variable).take(values) if isinstance(variable, Factor) else values
                )
                columns[name if name == AGE else submodel.headers[name]] = named
    if unused:
        raise InputError(f"at= cannot fix {listing(unused)}: the model has no such covariate.")
    for submodel in submodels:
        if submodel.site_ages and submodel.site_ages.limits and SITE in drawn and not given:
            columns[submodel.headers[SITE]] = _sites_for(
                submodel, submodel.site_ages, np.asarray(columns[AGE]), rng
            )
    table = pd.DataFrame(columns)
    fitted = (submodel for submodel in submodels if submodel.usable.any())
    table = pd.concat([table, *(_values(submodel, table, rng) for submodel in fitted)], axis=1)
    if blank := int(table.isna().any(axis=1).sum()):
        warn(
            "not_scored",
            f"{blank:,} of the rows have blanks, where a measure's norm does not cover them.",
        )
    return table


def _sites_for(
    submodel: Submodel, limits: SiteAges, ages: Array, rng: np.random.Generator
) -> pd.Index:
    """Sites that can be scored at these ages, where there are any."""
    site, codes = cast(Factor, submodel.variables[SITE]), np.zeros(len(ages), dtype=np.intp)
    rows = np.arange(len(ages))
    for _ in range(SITE_DRAWS):
        codes[rows] = _draw(submodel, SITE, len(rows), rng, (0, 0))
        rows = rows[limits.beyond(ages[rows], codes[rows], site.levels)]
    return level_values(site).take(codes)


def _values(submodel: Submodel, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    names = np.array(submodel.measures)[submodel.usable]
    typical = pd.DataFrame(
        np.tile(submodel.typical[submodel.usable, 0], (len(table), 1)), columns=names
    )
    sites = "average" if submodel.takes_new_sites else None
    options = Scoring(age=AGE, age_unit="years", elapsed=NO_COLUMN, guards=False, new_sites=sites)
    with muted():
        (cells,) = cells_of([submodel], Table(pd.concat([table, typical], axis=1)), options)
    z = rng.standard_normal(cells.values.shape)
    values = submodel.fitted_quantile(cells.covariates, cells.measures, z)
    # No volume is negative, though the tail of a fit may be.
    anatomy = np.array(list(map(is_anatomy, cells.names))) & (submodel.floors[cells.measures] >= 0)
    values[:, anatomy] = np.abs(values[:, anatomy])
    return pd.DataFrame(np.where(cells.status == 0, values, np.nan), columns=cells.names)


def _draw(
    submodel: Submodel, name: str, people: int, rng: np.random.Generator, ages: tuple[float, float]
) -> Array:
    variable, demographics = submodel.variables[name], submodel.demographics
    if isinstance(variable, Factor):
        counts = np.ones(len(variable.levels))
        if demographics:
            adapted = submodel.adaptation.controls if name == SITE else ()
            counts = np.array([*demographics.levels.get(name, ()), *adapted])
        return rng.choice(len(counts), people, p=counts / counts.sum())
    span = variable.maximum - variable.minimum
    if name != AGE:
        values = rng.normal(variable.typical, span / RANGE_IN_SDS, people)
        return np.clip(values, variable.minimum, variable.maximum)
    counts = np.array(demographics.ages if demographics else [1])
    edges = variable.edges(len(counts))
    shares = np.append(0, np.cumsum(counts + 1e-9))
    first, last = np.interp(list(ages), edges, shares)
    return np.asarray(np.interp(rng.uniform(first, last, people), shares, edges))
