"""Design columns stored by their few non-zero entries in each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from centile.arrays import Array


@dataclass(frozen=True)
class Basis:
    """Row i has `values[:, i]` in the columns `columns[:, i]`, out of `width` columns."""

    values: Array
    columns: Array
    width: int

    @classmethod
    def dense(cls, values: Array) -> "Basis":
        columns = np.arange(len(values), dtype=np.int32)[:, None]
        return cls(values, np.broadcast_to(columns, values.shape), len(values))

    @classmethod
    def side_by_side(cls, bases: Sequence["Basis"]) -> "Basis":
        starts = np.cumsum([0, *(basis.width for basis in bases)]).tolist()
        return cls(
            np.concatenate([basis.values for basis in bases]),
            np.concatenate([b.columns + start for b, start in zip(bases, starts, strict=False)]),
            starts[-1],
        )

    def within(self, codes: Array, levels: int) -> "Basis":
        """A copy of the columns for each level, non-zero only on that level's rows."""
        shifted = self.columns + (codes * self.width).astype(np.int32)
        return Basis(self.values, shifted, self.width * levels)

    def matrix(self) -> sparse.csr_array:
        slots, rows = self.values.shape
        starts = np.arange(rows + 1, dtype=np.int32) * slots
        return sparse.csr_array(
            (self.values.T.ravel(), self.columns.T.ravel(), starts), shape=(rows, self.width)
        )
