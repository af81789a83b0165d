"""What a model knows about each covariate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from centile.arrays import Array


@dataclass(frozen=True)
class Numeric:
    """A number. The reference ran from `minimum` to `maximum`; `low` and `high` add a margin."""

    minimum: float
    maximum: float
    low: float
    high: float
    typical: float

    def edges(self, bands: int) -> Array:
        return np.linspace(self.minimum, self.maximum, bands + 1)


@dataclass(frozen=True)
class Factor:
    """A category. Rows hold positions in `levels`, or AVERAGE."""

    levels: tuple[str, ...]
    typical: int


AGE, SEX, SITE = "age", "sex", "site"
"""The names of the covariates with these roles, whatever their headers."""

AVERAGE = -1
"""The code for no level in particular: an even mix of fixed levels, or a random effect of 0."""

POPULATION = -2
"""The code for an unknown site, which may be anywhere in the spread of sites."""
NEW_SITE = "new site"
"""The covariate that numbers the sites that were not in the reference."""

Variable = Numeric | Factor
Variables = Mapping[str, Variable]
Covariates = Mapping[str, Array]


def take(covariates: Covariates, rows: Array | slice) -> dict[str, Array]:
    return {name: values[rows] for name, values in covariates.items()}


def within_limits(covariates: Covariates, variables: Variables) -> dict[str, Array]:
    """Each number among the covariates, held between its variable's limits."""
    return {
        name: np.clip(covariates[name], variable.low, variable.high)
        for name, variable in variables.items()
        if isinstance(variable, Numeric) and name in covariates
    }


def row_count(covariates: Covariates) -> int:
    return len(next(iter(covariates.values())))


def levels_of(variables: Variables, name: str | None) -> tuple[str, ...]:
    """None, unless there is such a factor."""
    return getattr(variables.get(name or ""), "levels", ())


def age_of(variables: Variables) -> Numeric:
    return cast(Numeric, variables[AGE])
