"""Find the scans of a table that are copies of one another, exactly or nearly."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from centile.arrays import IQR_IN_SDS, QUARTILES, Array
from centile.data.regions import region
from centile.parallel import slices

MIN_MEASURES = 10
MAX_ROWS_FOR_NEAR_COPIES = 50_000
NEARNESS = 0.4
"""A pair is suspect below this share of the usual distance to a nearest neighbour."""


def standardised(values: Array) -> Array:
    """Robust z for each column that varies, clipped, with 0 for missing cells."""
    values = values[:, np.isfinite(values).any(axis=0)]
    if not values.size:
        return values
    lower, median, upper = np.nanquantile(values, QUARTILES, axis=0)
    varies = upper > lower
    z = (values[:, varies] - median[varies]) / ((upper - lower)[varies] / IQR_IN_SDS)
    return np.clip(np.nan_to_num(z), -4, 4)


def likely_duplicates(
    values: Array, measures: Sequence[str], skipped: Collection[str] = ()
) -> pd.DataFrame:
    """Each kind of measure is compared alone, since a copy may be in one file only."""
    kinds = defaultdict(list)
    for k, name in enumerate(measures):
        if name not in skipped:
            kinds[((known := region(name)) and known.kind) or "other"].append(k)
    pairs = []
    for kind, columns in kinds.items():
        of_kind = values[:, columns]
        rows = np.flatnonzero(np.mean(np.nan_to_num(of_kind) != 0, axis=1) > 0.5)
        z = standardised(of_kind[rows])
        if z.shape[1] < MIN_MEASURES or len(rows) < 2:
            continue
        _, first, inverse = np.unique(
            pd.util.hash_pandas_object(pd.DataFrame(of_kind[rows]), index=False), True, True
        )
        copies = np.flatnonzero(first[inverse] != np.arange(len(rows)))
        pairs += [(rows[first[inverse[k]]], rows[k], kind, "identical") for k in copies]
        if MIN_MEASURES <= len(first) <= MAX_ROWS_FOR_NEAR_COPIES:
            near = rows[first][_near_pairs(z[first])]
            pairs += [(min(pair), max(pair), kind, "very close") for pair in near]
    table = pd.DataFrame(pairs, columns=["row", "other_row", "kind", "likeness"])
    return table.drop_duplicates().sort_values(["row", "other_row"], ignore_index=True)


def _near_pairs(z: Array) -> Array:
    # Size, age and site move all regions together; what is left is a person's own pattern.
    z = z - z.mean(axis=0)
    variances, directions = np.linalg.eigh(z.T @ z)
    points = (z @ directions / np.sqrt(variances + variances.mean())).astype(np.float32)
    half_norms = np.vecdot(points, points) / 2
    nearest = np.empty(len(points), dtype=np.intp)
    for rows in slices(len(points), 500):
        closeness = points[rows] @ points.T
        closeness -= half_norms
        np.fill_diagonal(closeness[:, rows], -np.inf)
        nearest[rows] = closeness.argmax(axis=1)
    distance = np.linalg.norm(points - points[nearest], axis=1)
    close = np.flatnonzero(distance < NEARNESS * np.median(distance))
    return np.column_stack([close, nearest[close]])
