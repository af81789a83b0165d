"""Groups' maps of z, compared voxel by voxel."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from centile.analysis.clinical import statistics
from centile.analysis.clinical.score_set import read_scores
from centile.analysis.clinical.statistics import site_imbalance
from centile.arrays import Array
from centile.io.files import file_names, scratch
from centile.io.images import block_size, first_geometry, stack_images
from centile.io.map_folder import MAP, read_index
from centile.io.writing import write
from centile.model.scoring import threshold_z
from centile.options import CompareGroups
from centile.parallel import Workers, slices


def group_maps(folders: Sequence[Path], options: CompareGroups, output: Path) -> pd.DataFrame:
    """Write each group's maps, and return a row about each group."""
    tables, workers = list(map(read_index, folders)), Workers.of(options)
    scores, groups = read_scores(tables, None, options.where, options.group).grouped(
        options.control, options.labels
    )
    paths = np.array([Path(cell) for cell in scores.dataset.carried[MAP]])
    low, high = threshold_z(options.threshold)
    geometry, (factors, _) = first_geometry(paths), site_imbalance(scores.sites, groups)
    with scratch(output) as work:
        stack = stack_images(paths, geometry, np.arange(geometry.size), work, workers)
        voxels = np.flatnonzero(~np.isnan(stack.lowest))

        def compare(block: slice) -> list[dict[str, Array]]:
            z = stack.read(np.arange(len(paths)), voxels[block])
            return _compared(z, groups.codes, factors, low, high)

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
        if k:
            maps["q"] = statistics.benjamini_hochberg(maps["p"])
            row["voxels_at_q_0.05"] = np.count_nonzero(maps["q"] < 0.05)
        for key, values in maps.items():
            geometry.write(values, output / f"{file}_{key}", voxels)
        rows.append(row)
    write(summary := pd.DataFrame(rows), output / "summary.csv")
    return summary


def _compared(
    z: Array, codes: Array, factors: Iterable[float], low: float, high: float
) -> list[dict[str, Array]]:
    found = []
    for k, factor in enumerate([1.0, *factors]):
        scores = z[codes == k]
        n = np.count_nonzero(~np.isnan(scores), axis=0)
        with np.errstate(all="ignore"):
            maps = {
                "infranormal": 100 * np.sum(scores < low, axis=0) / n,
                "supranormal": 100 * np.sum(scores > high, axis=0) / n,
            }
            tests = statistics.shifts(scores, z[codes == 0], factor) if k else {}
        found.append(maps | {name: tests[name] for name in ("shift", "d", "t", "p") if k})
    return found
