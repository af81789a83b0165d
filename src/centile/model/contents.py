"""Everything that a model is, and that its file holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from centile.arrays import Array
from centile.data.ages import age_unit_of
from centile.data.headers import Headers
from centile.data.reference import Coding
from centile.data.selection import as_list, matching
from centile.errors import InputError, listing
from centile.methods.fitted import Fitted
from centile.terms.variables import AGE, Numeric, Variables


@dataclass(frozen=True)
class Contents:
    method: str
    measures: tuple[str, ...]
    people: int
    headers: Mapping[str, str]
    """The column that each covariate, and the ID, came from."""
    coding: Coding
    terms: tuple[tuple[str, ...], ...]
    """Each parameter's terms, in words."""
    fitted: Fitted

    @property
    def variables(self) -> Variables:
        return self.fitted.structure.variables

    @property
    def age(self) -> Numeric:
        age = self.variables[AGE]
        assert isinstance(age, Numeric)
        return age

    @property
    def age_label(self) -> str:
        converted = age_unit_of(self.headers[AGE], self.coding.age_unit) != "years"
        return "age in years" if converted else self.headers[AGE]

    def select(self, patterns: Sequence[str] | str | None) -> Array:
        """The positions of the measures that names or glob patterns pick."""
        if patterns is None:
            return np.arange(len(self.measures))
        position, headers = (
            {name: k for k, name in enumerate(self.measures)},
            Headers(self.measures),
        )
        chosen: dict[int, None] = {}
        for pattern in as_list(patterns):
            found = matching(pattern, headers)
            if not found:
                raise InputError(
                    f"The model has no measure '{pattern}'. It has {listing(self.measures)}."
                )
            chosen |= dict.fromkeys(position[name] for name in found)
        return np.array(list(chosen), dtype=np.intp)
