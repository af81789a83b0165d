"""What the correlation between regions implies: chance deviations, and one number for a person."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve

from centile.analysis.clinical.score_set import read_scores
from centile.arrays import Array, normalised_variance, zero_filled
from centile.data.headers import Headers
from centile.data.selection import refuse_patients_in
from centile.errors import InputError
from centile.io.reading import as_sources
from centile.options import Data
from centile.parallel import slices

FOLDS = 10
MIN_CONTROLS, MAX_MEASURES = 20, 5_000
FARTHEST = 4.0
"""A control's z is held here, so that a failed scan does not set the correlations."""
DRAWS, BATCH_CELLS = 4_000, 1_000_000


def can_relate(controls: Array) -> bool:
    return len(controls) >= MIN_CONTROLS and controls.shape[1] <= MAX_MEASURES


def shrunk_correlation(controls: Array) -> Array:
    """Ledoit and Wolf's estimate, about zero."""
    z = np.clip(zero_filled(controls), -FARTHEST, FARTHEST, dtype=float)
    covariance = z.T @ z / len(z)
    target = np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    noise = (np.mean(np.vecdot(z, z) ** 2) - np.sum(covariance**2)) / len(z)
    share = min(noise / max(np.sum((covariance - target) ** 2), 1e-300), 1)
    covariance += share * (target - covariance)
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    return covariance / np.outer(sd, sd) + 1e-6 * np.eye(len(sd))


def chance_of_any(controls: Array, low: Array | float, high: Array | float) -> tuple[float, float]:
    """The percent of healthy people expected to have a region under `low`, and one over `high`."""
    root = np.linalg.cholesky(shrunk_correlation(controls))
    z = np.random.default_rng(0).standard_normal((DRAWS, len(root))) @ root.T
    z = np.vstack([z, -z])
    return 100 * float(np.mean(np.any(z < low, axis=1))), 100 * float(
        np.mean(np.any(z > high, axis=1))
    )


def overall_centiles(controls: Array, others: Array) -> tuple[Array, Array]:
    """Each person's Mahalanobis distance, as a centile of those of held-out controls.

    Ranks need no assumption about the distances, so the centile is uniform in new healthy people.
    """
    fold = np.arange(len(controls)) % FOLDS
    held_out, below = np.empty(len(controls)), np.zeros(len(others))
    for k in range(FOLDS):
        covariance = shrunk_correlation(controls[fold != k])
        precision = cho_solve(cho_factor(covariance), np.eye(len(covariance)))
        held_out[fold == k] = _distance(controls[fold == k], precision)
        below += np.searchsorted(np.sort(held_out[fold == k]), _distance(others, precision))
    ranks = np.searchsorted(np.sort(held_out), held_out)
    scored = np.where(np.isnan(others).all(axis=1), np.nan, 1)
    return 100 * (ranks + 0.5) / len(held_out), 100 * scored * (below + 0.5) / (len(held_out) + 1)


def _distance(z: Array, precision: Array) -> Array:
    """Over the regions that each person has, on a scale that does not depend on how many."""
    missing, known = np.isnan(z), zero_filled(z)
    pull = known @ precision
    squares = np.vecdot(pull, known)
    counts = np.count_nonzero(missing, axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in (alike[some] for some in slices(len(alike), BATCH_CELLS // count**2 + 1)):
            gaps = np.nonzero(missing[rows])[1].reshape(-1, count)
            own = pull[rows[:, None], gaps]
            moved = np.linalg.solve(precision[gaps[..., None], gaps[:, None]], own[..., None])
            squares[rows] -= np.vecdot(own, moved[..., 0])
    n = np.maximum(np.count_nonzero(~missing, axis=1), 1)
    return normalised_variance(squares / n, n)


def against_controls(controls: Data, measures: Sequence[str], z: Array) -> Array:
    """The overall centile of each row of `z`, from a table of the controls' scores.

    A tied value's z is that of its inner edge.
    """
    healthy = read_scores(as_sources(controls))
    if healthy.group:
        # A file of everyone's scores must not make patients part of the norm.
        refuse_patients_in(healthy.group.header, healthy.dataset.labels(healthy.group))
    known = Headers(healthy.measures)
    found = [known.find(name) for name in measures]
    theirs = healthy.ends.inner()[:, pd.Index(known.names).get_indexer(list(filter(None, found)))]
    if not theirs.size or not can_relate(theirs):
        raise InputError(
            f"An overall centile needs scores of {MIN_CONTROLS} controls or more, on 1 to "
            f"{MAX_MEASURES:,} of these measures."
        )
    return overall_centiles(theirs, z[:, [name is not None for name in found]])[1]
