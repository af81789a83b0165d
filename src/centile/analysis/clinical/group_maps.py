"""Groups' maps of z, compared voxel by voxel."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from centile.analysis.clinical import statistics
from centile.analysis.clinical.comparison import CONTROLS, OK, REASONS, Comparison
from centile.analysis.clinical.score_set import read_scores
from centile.analysis.clinical.statistics import site_imbalance
from centile.arrays import Array
from centile.io.files import file_names, scratch
from centile.io.images import block_size, first_geometry, stack_images
from centile.io.map_folder import MAP, read_index
from centile.io.writing import write
from centile.model.scoring import threshold_z
from centile.notes import warn
from centile.options import CompareGroups
from centile.parallel import Workers, slices

OF_TESTS = "shift", "adjusted_shift", "d", "t", "p", "status"


def group_maps(folders: Sequence[Path], options: CompareGroups, output: Path) -> pd.DataFrame:
    """Write each group's maps, and return a row about each group."""
    tables, workers = list(map(read_index, folders)), Workers.of(options)
    scores, groups = read_scores(tables, None, options.where, options.group).grouped(
        options.control, options.labels
    )
    paths = np.array([Path(cell) if cell else None for cell in scores.dataset.carried[MAP]])
    low, high = threshold_z(options.threshold)
    geometry = first_geometry(paths)
    site_imbalance(scores.sites, groups)
    comparisons = [Comparison.of_group(scores, groups, k) for k in range(1, len(groups.names))]
    with scratch(output) as work:
        stack = stack_images(paths, geometry, np.arange(geometry.size), work, workers)
        voxels = np.flatnonzero(~np.isnan(stack.lowest))

        def compare(block: slice) -> list[dict[str, Array]]:
            z = stack.read(np.arange(len(paths)), voxels[block])
            return _compared(z, groups.codes, comparisons, low, high)

        done = workers.map(
            compare, slices(len(voxels), 4 * block_size(len(paths))), "Comparing", True
        )
    rows = []
    for k, (name, file) in enumerate(zip(groups.names, file_names(groups.names), strict=True)):
        maps = {key: np.concatenate([block[k][key] for block in done]) for key in done[0][k]}
        row = {"group": name, "n": np.sum(stack.readable[groups.codes == k]), "voxels": len(voxels)}
        row |= {
            f"mean_percent_{kind}": np.nanmean(maps[kind])
            for kind in ("infranormal", "supranormal")
        }
        if not k:
            row["status"] = CONTROLS
        else:
            maps["q"] = statistics.benjamini_hochberg(maps["p"])
            row["voxels_at_q_0.05"] = np.count_nonzero(maps["q"] < 0.05)
            row["voxels_tested"] = np.count_nonzero(tested := ~np.isnan(maps["p"]))
            statuses = pd.Series(maps.pop("status"))
            row["status"] = status = OK if tested.any() else statuses.mode()[0]
            if status != OK:
                warn("confounded", f"The group {name} has no p-values, because {REASONS[status]}.")
        for key, values in maps.items():
            geometry.write(values, output / f"{file}_{key}", voxels)
        rows.append(row)
    write(summary := pd.DataFrame(rows), output / "summary.csv")
    return summary


def _compared(
    z: Array, codes: Array, comparisons: Sequence[Comparison], low: float, high: float
) -> list[dict[str, Array]]:
    found = []
    for k in range(len(comparisons) + 1):
        scores = z[codes == k]
        n = np.count_nonzero(~np.isnan(scores), axis=0)
        with np.errstate(all="ignore"):
            maps = {
                "infranormal": 100 * np.sum(scores < low, axis=0) / n,
                "supranormal": 100 * np.sum(scores > high, axis=0) / n,
            }
            tests = comparisons[k - 1].shifts(z) if k else {}
        found.append(maps | {name: tests[name] for name in OF_TESTS if k})
    return found
