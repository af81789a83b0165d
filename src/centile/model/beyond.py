"""Why cells are out of range: the age, another covariate, or that covariate's unit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.data.regions import is_head_size
from centile.model.cells import Cells
from centile.model.needing_controls import LEAST_HEAD_IN_MM3
from centile.model.statuses import CODES, cell_status
from centile.terms.variables import AGE, Numeric

_HEAD_UNITS = {-6: "litres", -3: "ml"}


class Cause(NamedTuple):
    words: str
    """They follow 'as' or 'because'."""
    is_age: bool = False
    """Only then would norms of other ages help."""


OF_AGE = Cause("the norms have too few people of this age", is_age=True)


def beyond_by_cause(located: Sequence[Cells]) -> dict[Cause, Array]:
    """The (rows, measures) that each cause leaves out of range, with the parts side by side."""
    ends = np.cumsum([0, *(len(cells.names) for cells in located)])
    found: dict[Cause, Array] = defaultdict(
        lambda: np.zeros((len(located[0].dataset), ends[-1]), dtype=bool)
    )
    for cells, first, last in zip(located, ends, ends[1:], strict=False):
        left = cells.status == CODES["out_of_range"]
        for cause, where in _suspects(cells) if left.any() else ():
            if (own := left & where).any():
                found[cause][:, first:last] |= own
                left &= ~own
    return dict(found)


def _suspects(cells: Cells) -> Iterator[tuple[Cause, Array]]:
    """In order. A cell goes to the first that takes it."""
    submodel, usual = cells.submodel, {}
    numeric = {k: v for k, v in submodel.variables.items() if isinstance(v, Numeric)}
    nouns = []
    for name, variable in sorted(numeric.items(), key=lambda pair: pair[0] != AGE):
        header = cells.columns[name].header
        values = cells.dataset.numbers(cells.columns[name])[:, None]
        outside = (values < variable.low) | (values > variable.high)
        if name == AGE:
            yield OF_AGE, outside
            continue
        noun = f"'{header}'"
        if is_head_size(header):
            noun = "head size"
            if variable.typical > LEAST_HEAD_IN_MM3:
                for power, unit in _HEAD_UNITS.items():
                    converted = values / 10.0**power
                    fits = (converted >= variable.low) & (converted <= variable.high)
                    words = f"the head size looks like {unit}, and the norms need mm³"
                    yield Cause(words), outside & fits
        yield _too_few(noun), outside
        usual[name] = np.full(len(values), variable.typical)
        nouns.append(noun)
    if usual:
        # What a usual value would mend is not due to age.
        rows = np.zeros(len(cells.dataset))
        status = cell_status(submodel, cells.measures, cells.covariates | usual, rows)
        yield _too_few(" or ".join(nouns)), status != CODES["out_of_range"]
    yield OF_AGE, np.array(True)


def _too_few(noun: str) -> Cause:
    return Cause(f"the norms have too few people with this {noun}")
