"""How much real scanners differ, for each kind of measure. benchmarks/scanners.py measures it."""

import re
from collections.abc import Sequence

import numpy as np

from centile.arrays import Array
from centile.data.regions import OTHER_BOUNDARIES, region

OTHER = "other"
SPREADS = {
    "thickness": (0.66, 0.12),
    "area": (0.55, 0.12),
    "cortical volume": (0.55, 0.15),
    "subcortical volume": (0.52, 0.15),
    "ventricle": (0.29, 0.10),
    "whole-brain volume": (0.75, 0.19),
    OTHER: (0.57, 0.14),
}
"""The SDs, over scanners, of the shift in residual SDs and of the log scale. Any other measure
gets the root mean square of the kinds."""
_VOLUMES = {
    **dict.fromkeys(["DK", "Destrieux", *OTHER_BOUNDARIES], "cortical volume"),
    "aseg": "subcortical volume",
    "global": "whole-brain volume",
}
_VENTRICLE = re.compile("Ventricle|Lat-Vent|^VentVol")


def kind_of(measure: str) -> str:
    # Voxels come by the hundred thousand, too many to look up.
    known = region(measure)
    if known is None or known.kind != "volume":
        return (known and known.kind) or OTHER
    return "ventricle" if _VENTRICLE.search(known.structure) else _VOLUMES.get(known.atlas, OTHER)


def usual_spreads(measures: Sequence[str]) -> Array:
    """(measures, 2): of the shift and the log scale."""
    return np.array([SPREADS[kind_of(name)] for name in measures])
