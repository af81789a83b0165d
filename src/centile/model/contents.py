"""Measures that were fitted together. A model, and its file, is one or more of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from centile.arrays import Array
from centile.data.ages import age_unit_of
from centile.data.headers import Headers
from centile.data.reference import Coding
from centile.data.selection import as_list, matching
from centile.errors import InputError, listing
from centile.fitted.whole import Fitted
from centile.terms.variables import AGE, Numeric, Variables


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

    @property
    def variables(self) -> Variables:
        return self.fitted.variables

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
