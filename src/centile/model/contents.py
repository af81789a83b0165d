"""Measures that were fitted together. A model, and its file, is one or more of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from centile.arrays import Array
from centile.data.ages import age_unit_of
from centile.data.headers import Headers
from centile.data.reference import Coding
from centile.data.selection import as_list, matching
from centile.errors import InputError, listing
from centile.fitted.whole import Fitted
from centile.terms.variables import AGE, SITE, Covariates, Factor, Numeric, Variables
from centile.version import __version__

AGE_BANDS = 10


@dataclass(frozen=True)
class Census:
    """How many people the reference has in equal bands of age, and in each factor's levels."""

    ages: tuple[int, ...]
    levels: Mapping[str, tuple[int, ...]]

    @classmethod
    def of(cls, covariates: Covariates, variables: Variables) -> "Census":
        age = variables[AGE]
        assert isinstance(age, Numeric)
        bands = np.histogram(covariates[AGE], AGE_BANDS, (age.minimum, age.maximum))[0]
        levels = {
            name: tuple(np.bincount(covariates[name], minlength=len(variable.levels)).tolist())
            for name, variable in variables.items()
            if isinstance(variable, Factor)
        }
        return cls(tuple(bands.tolist()), levels)


@dataclass(frozen=True)
class Contents:
    method: str
    measures: tuple[str, ...]
    people: int
    headers: Mapping[str, str]
    """The column that each covariate, and the ID, came from."""
    coding: Coding
    lines: tuple[str, ...]
    """What was fitted, in plain words."""
    fitted: Fitted
    census: Census | None = None
    """An imported model has none."""
    assumed: Mapping[str, int] = field(default_factory=dict)
    """The code of each factor that a table may leave out."""
    note: str = ""
    software: str = __version__

    @cached_property
    def variables(self) -> Variables:
        """The reference's, with the adapted sites after its own."""
        fitted = self.fitted
        if not fitted.adaptation.sites:
            return fitted.variables
        typical = int(fitted.variables[SITE].typical) if fitted.reference_sites else 0
        sites = Factor(fitted.reference_sites + fitted.adaptation.sites, typical)
        return {**fitted.variables, SITE: sites}

    @property
    def age(self) -> Numeric:
        age = self.variables[AGE]
        assert isinstance(age, Numeric)
        return age

    @property
    def age_label(self) -> str:
        converted = age_unit_of(self.headers[AGE], self.coding.age_unit) != "years"
        return "age in years" if converted else self.headers[AGE]


def select(
    parts: Sequence[Contents], patterns: Sequence[str] | str | None
) -> list[tuple[Contents, Array]]:
    """The parts with measures that names or glob patterns pick, and their positions there."""
    if patterns is None:
        return [(part, np.arange(len(part.measures))) for part in parts]
    headers = Headers(name for part in parts for name in part.measures)
    names: dict[str, None] = {}
    for pattern in as_list(patterns):
        if not (found := matching(pattern, headers)):
            raise InputError(
                f"The model has no measure '{pattern}'. It has {listing(headers.names)}."
            )
        names |= dict.fromkeys(found)
    chosen = []
    for part in parts:
        position = {name: k for k, name in enumerate(part.measures)}
        if own := [position[name] for name in names if name in position]:
            chosen.append((part, np.array(own)))
    return chosen
