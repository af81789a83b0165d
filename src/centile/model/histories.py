"""People's visits as arrays, which a course is learnt from and judges."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from centile.arrays import Array
from centile.parallel import slices

BATCH_CELLS = 150_000


@dataclass(frozen=True)
class Histories:
    """Scans, person by person and in order of age. Arrays of cells are (scans, measures).

    In a batch, (visits, people) takes the place of scans.
    """

    person: Array
    """Numbered from 0."""
    ages: Array
    sites: Array
    z: Array
    """NaN where there is no score."""
    low: Array
    high: Array
    """The range of z that a tied value stands for. Otherwise both are z."""
    error: Array
    """The norm's own, as a complex number whose size is the standard error of z.

    The real part of one scan's times the conjugate of another's is their covariance.
    """

    @cached_property
    def visits(self) -> Array:
        return np.bincount(self.person)

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.visits) - self.visits)

    @cached_property
    def tied(self) -> bool:
        return bool(np.any(self.low < self.high))

    def of_people(self, chosen: Array) -> Histories:
        scans = np.flatnonzero(chosen[self.person])
        return self.take(scans, person=np.cumsum(chosen)[self.person[scans]] - 1)

    def take(
        self, scans: Array, measures: Array | slice = slice(None), person: Array | None = None
    ) -> Histories:
        cells = (part[scans][..., measures] for part in (self.z, self.low, self.high, self.error))
        person = self.person[scans] if person is None else person
        return Histories(person, self.ages[scans], self.sites[scans], *cells)

    def batches(self, people: Array) -> Iterator[Array]:
        """(visits, people) scans of those with the same number of visits, a cacheful at a time."""
        for count in np.unique(self.visits[people]).tolist():
            starts = self.starts[people[self.visits[people] == count]]
            for some in slices(len(starts), max(BATCH_CELLS // (count**2 * self.z.shape[1]), 1)):
                yield starts[some] + np.arange(count)[:, None]
