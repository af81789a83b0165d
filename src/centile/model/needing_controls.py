"""Values that are so far off for a whole scanner that only its own controls can make up for it."""

import re
from dataclasses import replace

import numpy as np

from centile.arrays import Array
from centile.data.regions import ICV, region
from centile.errors import counted
from centile.model.cells import Cells
from centile.model.sites import NEW_SITE_CODES
from centile.model.statuses import CODES
from centile.notes import warn

LEAST_HEAD_IN_MM3 = 100_000
"""A smaller head size is in another unit, which its parts need not share."""
_COUNTED_VOXELS = re.compile(r"ctx.[lr]h.", re.IGNORECASE)
"""How SynthSeg and FastSurfer name a region of cortex that they measure with no surface."""


def without_those_needing_controls(cells: Cells) -> Cells:
    unknown = cells.adjusted_as(*NEW_SITE_CODES)
    return _without_counted_cortex(_without_failed_heads(cells, unknown), unknown)


def _without_counted_cortex(cells: Cells, unknown: Array) -> Cells:
    """Ready norms are of FreeSurfer's surfaces, and such a volume can be twice that."""
    if not cells.submodel.any_site:
        return cells
    other = np.array([bool(_COUNTED_VOXELS.match(name)) for name in cells.names])
    if not (lost := unknown[:, None] & other & (cells.status == 0)).any():
        return cells
    warn(
        "not_scored",
        "No scores for the cortical volumes whose names start with ctx, as SynthSeg's do. The "
        "norms are of FreeSurfer's surfaces, which give other volumes. Adapt on controls first.",
    )
    return replace(cells, status=np.where(lost, CODES["new_site"], cells.status))


def _without_failed_heads(cells: Cells, unknown: Array) -> Cells:
    """A head that is smaller than its brain makes every volume look large.

    Such failures go by scanner, so a site's own controls make up for most of the error.
    """
    dataset, variables = cells.dataset, cells.submodel.variables
    head = next((name for name in variables if region(name) == ICV), None)
    if head is None or dataset.least_head is None or variables[head].typical < LEAST_HEAD_IN_MM3:
        return cells
    failed = unknown & (cells.covariates[head] < dataset.least_head)
    lost = failed[:, None] & (cells.status == 0)
    if not len(rows := np.flatnonzero(lost.any(axis=1))):
        return cells
    warn(
        "implausible",
        f"No scores that allow for head size in {counted(len(rows), 'row')} whose "
        f"'{cells.columns[head].header}' is less than the brain inside it: {dataset.naming(rows)}. "
        "In FreeSurfer, the usual cause is a failed Talairach registration.",
    )
    return replace(cells, status=np.where(lost, CODES["implausible"], cells.status))
