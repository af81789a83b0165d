"""The least that a head must hold. FreeSurfer's estimate of its size often fails, and is less."""

import numpy as np

from centile.arrays import Array
from centile.data.cells import numbers
from centile.data.headers import meaning
from centile.data.table import Table

_PARTS = """
    Cortex CerebralWhiteMatter Cerebellum-Cortex Cerebellum-White-Matter Lateral-Ventricle
    Thalamus Caudate Putamen Pallidum Hippocampus Amygdala Accumbens VentralDC
""".split()
"""No two overlap, in any version of FreeSurfer."""


def least_head_size(table: Table) -> Array:
    """Twice the smaller side's sum of the parts that a row has, so one bad cell cannot raise it."""
    sums = np.zeros((2, len(table)))
    for total, side in zip(sums, ("Left", "Right"), strict=True):
        for part in _PARTS:
            spellings = table.by_meaning.get(meaning(f"{side}-{part}"), [])
            values = [numbers(table.whole(name))[table.rows] for name in spellings]
            total += np.fmax.reduce([np.zeros(len(table)), *values])
    return np.asarray(2 * sums.min(axis=0))
