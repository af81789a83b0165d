"""How far two people's extreme regions are the same ones."""

from collections.abc import Sequence

import numpy as np

from centile.arrays import Array, spaced
from centile.data.plain_names import GROUPS, group_of

MAX_PEOPLE = 2_000
"""Pairs are drawn from an even sample of this many."""


def by_lobe(measures: Sequence[str]) -> tuple[list[str], Array]:
    """The lobes and other groups of structures, and (measures, lobes) of which is in which."""
    of_measures = np.array([group_of(name) for name in measures])
    lobes = [name for name in GROUPS if name in of_measures]
    return lobes, of_measures[:, None] == np.array(lobes)


def any_within(marks: Array, members: Array) -> Array:
    """(people, lobes): 1 if any region is marked, and NaN if none was scored."""
    scored = ~np.isnan(marks) @ members.astype(float) > 0
    return np.where(scored, np.nan_to_num(marks) @ members > 0, np.nan)


def shared(marks: Array) -> dict[str, float]:
    """Over the pairs of people who each have a mark, and the places that both were scored in."""
    marks = spaced(everyone := marks[(marks == 1).any(axis=1)], MAX_PEOPLE)
    own, scored = (marks == 1).astype(np.float32), (~np.isnan(marks)).astype(np.float32)
    both, seen = own @ own.T, own @ scored.T
    either = seen + seen.T - both
    pairs = np.triu(either > 0, 1)
    both, either = both[pairs].astype(float), either[pairs]
    return {
        "n_with_any": len(everyone),
        "percent_of_pairs": 100 * float(np.mean(both > 0)) if len(both) else np.nan,
        "jaccard": float(np.mean(both / either)) if len(both) else np.nan,
    }
