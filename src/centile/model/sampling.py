"""Draw a synthetic cohort from a model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.selection import Where
from centile.errors import InputError
from centile.model.contents import Contents
from centile.model.grid import level_values, settings
from centile.model.people import MOST_CELLS, Declared, match_people
from centile.notes import quietly
from centile.terms.variables import AGE, SITE, Factor

RANGE_IN_SDS = 6.5
"""Only a covariate's range and median are kept, and a large sample's range is about this."""


def sample(parts: Sequence[Contents], people: int, at: Where | None, seed: int) -> pd.DataFrame:
    cells = people * sum(len(part.measures) for part in parts)
    if not 0 < cells <= MOST_CELLS or seed < 0:
        raise InputError(f"A sample has 1 to {MOST_CELLS:,} values, and a seed of 0 or more.")
    rng, columns = np.random.default_rng(seed), {"id": [f"synthetic-{k}" for k in range(people)]}
    drawn: dict[str, object] = {}
    for part in parts:
        fixed = settings(part, at, only_given=True)
        for name, variable in part.variables.items():
            if name not in drawn and (name not in part.assumed or name in fixed):
                values = (
                    np.full(people, fixed[name])
                    if name in fixed
                    else _draw(part, name, people, rng)
                )
                factor = isinstance(variable, Factor)
                drawn[name] = level_values(variable).take(values) if factor else values  # type: ignore[arg-type]
    headers = {name: header for part in parts[::-1] for name, header in part.headers.items()}
    table = pd.DataFrame(columns | {n if n == AGE else headers[n]: v for n, v in drawn.items()})

    tables = [table]
    for part in parts:
        names = np.array(part.measures)[part.fitted.usable]
        if not len(names):
            continue
        ones = pd.DataFrame(
            np.tile(part.fitted.typical[part.fitted.usable, 0], (people, 1)), columns=names
        )
        with quietly():
            declared = Declared({AGE: AGE}, guards=False, age_unit="years")
            (own,) = match_people([part], pd.concat([table, ones], axis=1), None, declared)
        values = part.fitted.plain_quantile(
            own.covariates, own.measures, rng.standard_normal(own.values.shape)
        )
        tables.append(pd.DataFrame(np.where(own.status == 0, values, np.nan), columns=own.headers))
    return pd.concat(tables, axis=1)


def _draw(part: Contents, name: str, people: int, rng: np.random.Generator) -> Array:
    variable, census = part.variables[name], part.census
    if isinstance(variable, Factor):
        counts = np.ones(len(variable.levels))
        if census:
            adapted = part.fitted.adaptation.controls if name == SITE else ()
            counts = np.array([*census.levels.get(name, ()), *adapted])
        return rng.choice(len(counts), people, p=counts / counts.sum())
    span = variable.maximum - variable.minimum
    if name != AGE:
        values = rng.normal(variable.typical, span / RANGE_IN_SDS, people)
        return np.clip(values, variable.minimum, variable.maximum)
    counts = np.array(census.ages if census else [1])
    band = rng.choice(len(counts), people, p=counts / counts.sum())
    return variable.minimum + span * (band + rng.random(people)) / len(counts)
