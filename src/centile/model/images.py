"""Fit, score and adapt every voxel. Blocks come from a stack of scans, and go to files or maps."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array, spaced
from centile.checkpoints import Checkpoints, fingerprint
from centile.data.checks import vet_reference
from centile.data.checks.residuals import MAX_MEASURES
from centile.data.dataset import Dataset, InMemory
from centile.data.selection import Column
from centile.data.strays import FILLERS
from centile.distributions.base import INTERVAL_Z
from centile.errors import InputError, counted, listing
from centile.io.files import file_names, scratch
from centile.io.images import (
    CHUNK_CELLS,
    VOXEL_STATUSES,
    VoxelLayout,
    block_size,
    first_geometry,
    read_mask,
    save_array,
    stack_images,
    status_summary,
    voxel_names,
)
from centile.io.map_folder import INDEX, MAP
from centile.model.adapting import NewSiteControls
from centile.model.cells import Match, locate, whole_match
from centile.model.file import StoredBlocks, write_block, write_blocks
from centile.model.fitting import fit_submodel, reference_for, rows_left_out
from centile.model.guards import guarded
from centile.model.plan import FitPlan
from centile.model.plausibility import AGREEMENT, CLEAR_OF_ZERO, FAR_SDS, MIN_TO_AGREE, implausible
from centile.model.scoring import with_carried
from centile.model.site_checks import new_site_table
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import CODES, status_names
from centile.model.summary import poor_fit_words, scored_though_poor
from centile.notes import inform, muted, warn
from centile.options import Adapt, Fit, PathLike, Scoring
from centile.parallel import Workers, slices

MAX_FITTED = 2_000_000
MANY_GROSS_ERRORS = 0.05
BLOCKS_TO_JUDGE, VOXELS_TO_JUDGE = 7, 100


class ImagePaths(NamedTuple):
    """The images of a table."""

    header: str
    paths: Array
    """For each row of the table as read."""

    def of(self, dataset: Dataset) -> Array:
        return self.paths[dataset.rows]


def fit_images(
    plan: FitPlan,
    scans: ImagePaths,
    options: Fit,
    kept: Path,
    workers: Workers,
    dataset: Dataset,
    output: Path,
) -> VoxelLayout:
    """`kept` is the folder for finished blocks."""
    geometry = first_geometry(paths := scans.of(dataset))
    inside, note = read_mask(options.mask, geometry), options.note
    with scratch(output.parent) as folder:
        stack = stack_images(paths, geometry, inside, folder, workers)
        status = np.zeros(geometry.size, dtype=np.int8)
        status[inside] = np.where(np.isnan(stack.lowest), *_codes(["too_few", "constant"]))
        varying = np.flatnonzero(stack.lowest < stack.highest)
        if not 0 < len(varying) <= MAX_FITTED:
            raise InputError(
                f"A model takes 1 to {MAX_FITTED:,} voxels that vary, and there are"
                f" {len(varying):,}. Check the mask."
            )
        rows = np.flatnonzero(stack.readable)
        people = dataset.take(rows)
        some = spaced(varying, MAX_MEASURES)
        sample = people.with_values(voxel_names(inside[some]), InMemory(stack.read(rows, some)))
        vet_reference(sample, units=False)
        reference = reference_for(people, plan)
        rows_left_out(people, plan, reference)
        shared = people.fingerprint(), plan, note

        def fit_block(block: slice) -> tuple[Path, Array, Array, Array]:
            names, values = voxel_names(inside[varying[block]]), stack.read(rows, varying[block])
            path = kept / f"{fingerprint((*shared, names, values))}.centile"

            def compute() -> dict[str, Array]:
                voxels = people.with_values(names, InMemory(values))
                submodel, left_out = fit_submodel(
                    voxels, plan, reference, Workers(), note, lumps=False
                )
                write_block(path, submodel)
                gross = np.bincount(
                    left_out.rows[left_out.reasons == "gross_error"], None, len(rows)
                )
                poor = scored_though_poor(submodel)
                return {"status": _codes(submodel.statuses), "gross": gross, "poor": poor}

            found = Checkpoints(kept).get((path.name,), compute)
            return path, found["status"], found["gross"], found["poor"]

        blocks = slices(len(varying), block_size(len(rows)))
        done = workers.map(fit_block, blocks, "Fitting", True)
        files, found, gross, poor = zip(*done, strict=True)
    status[inside[varying]] = np.concatenate(found)
    if VOXEL_STATUSES.index("ok") not in status:
        shutil.rmtree(kept, ignore_errors=True)
        raise InputError(f"No voxel could be fitted: {status_summary(status)}.")
    ends = tuple(block.stop for block in blocks)
    layout = VoxelLayout(geometry, scans.header, inside[varying], ends, status)
    write_blocks(output, layout, files)
    inform("measures", f"Voxels: {status_summary(status)}.")
    if count := int(np.concatenate(poor).sum()):
        warn("poor_fit", poor_fit_words(plan.name, counted(count, "voxel")))
    _note_gross_errors(people, np.sum(gross, axis=0) / len(varying))
    return layout


def _codes(statuses: Iterable[str]) -> Array:
    return np.array([VOXEL_STATUSES.index(status) for status in statuses])


def _note_gross_errors(dataset: Dataset, shares: Array) -> None:
    worst = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > MANY_GROSS_ERRORS)]
    if len(worst):
        named = zip(dataset.ids[worst], shares[worst], strict=True)
        warn(
            "left_out",
            f"Left out much of {counted(len(worst), 'image')} as gross errors:"
            f" {listing([f'{name} ({share:.0%} of voxels)' for name, share in named])}.",
        )


class Matched(NamedTuple):
    """A model of images, and where its covariates and images are in a table."""

    model: StoredBlocks
    columns: Mapping[str, Column]
    scans: ImagePaths

    def blocks(
        self, dataset: Dataset, work: Path, workers: Workers
    ) -> Callable[[int], tuple[Match, Dataset]]:
        """Stack the images in the folder `work`, as the source of each of the model's blocks."""
        model, layout = self.model, self.model.layout
        stack = stack_images(self.scans.of(dataset), layout.geometry, layout.voxels, work, workers)

        def block(k: int) -> tuple[Match, Dataset]:
            submodel, voxels = model[k], np.arange(len(layout.voxels))[layout.block(k)]
            values = dataset.with_values(submodel.measures, stack, voxels)
            return whole_match(submodel, self.columns), values

        return block


def _fullest_block(layout: VoxelLayout) -> int:
    """It stands for the image in the guards and the notes."""
    fitted = [
        np.count_nonzero(layout.status[layout.voxels[layout.block(k)]] == 1)
        for k in range(len(layout.ends))
    ]
    fullest = np.flatnonzero(np.array(fitted) >= 0.9 * max(fitted))
    return int(fullest[len(fullest) // 2])


def score_images(
    matched: Matched, dataset: Dataset, maps: Array, options: Scoring, workers: Workers
) -> pd.DataFrame:
    """Write each row's map. Returns a row for each, with the map's name and a summary of it."""
    layout, folder, new_sites = matched.model.layout, maps[0].parent, options.new_sites
    with scratch(folder) as work:
        block = matched.blocks(dataset, work, workers)
        first = guarded(*block(_fullest_block(layout)), options)
        wrong, guards = np.zeros(len(dataset), dtype=bool), options.guards
        if guards:
            wrong = _implausible_images(block, len(layout.ends), new_sites, dataset)

        def score_block(k: int) -> Path:
            with muted():
                z = (cells := locate(*block(k), new_sites)).z()
            z[wrong] = np.nan
            if guards and len(far := np.flatnonzero(np.abs(z) > FAR_SDS)):
                z.put(far[np.isin(cells.values.take(far), FILLERS)], np.nan)
            save_array(path := work / f"z-{k}.npy", z.astype(np.float32))
            return path

        files = workers.map(score_block, range(len(layout.ends)), "Scoring", long=True)

        def write_maps(rows: slice) -> list[dict[str, object]]:
            z = np.hstack([np.load(file, mmap_mode="r")[rows].copy() for file in files])
            return list(map(partial(_written, layout), z, maps[rows], strict=True))

        # If this is interrupted, a mix of two runs' maps must not pass for one.
        (folder / INDEX).unlink(missing_ok=True)
        runs = slices(len(dataset), int(np.clip(CHUNK_CELLS // len(layout.voxels), 1, 50)))
        done = workers.map(write_maps, runs, "Writing maps", long=len(runs) > 2)
    index = pd.DataFrame([row for rows in done for row in rows])
    reasons = np.array([np.bincount(row).argmax() for row in first.status])
    status = np.select([index["voxels"] > 0, reasons > 0], [CODES["ok"], reasons], CODES["missing"])
    status[wrong] = CODES["implausible"]
    table = pd.DataFrame({"row": dataset.rows, "id": dataset.ids, "measure": "mean of the map"})
    table = table.join(index).assign(status=status_names(status))
    table[SITE_ADJUSTMENT] = adjustment_names(first.site_adjustment)
    return with_carried([table], dataset, {})


def _implausible_images(
    block: Callable[[int], tuple[Match, Dataset]], blocks: int, new_sites: str | None, of: Dataset
) -> Array:
    """Those that are empty, or in another unit, in nearly all of some blocks spread over them."""
    votes, voters = np.zeros((2, len(of)))
    lowest, highest = np.full((2, len(of)), np.nan)
    for k in spaced(np.arange(blocks), BLOCKS_TO_JUDGE):
        with muted():
            cells = locate(*block(k), new_sites)
        some = spaced(np.arange(len(cells.measures)), VOXELS_TO_JUDGE)
        y, judged = cells.values[:, some], cells.covered[:, some] & ~np.isnan(cells.values[:, some])
        wrong, _ = implausible(cells.submodel, cells.measures[some], cells.covariates, y, judged)
        floors = cells.submodel.floors[cells.measures[some]]
        votes += wrong.sum(axis=1)
        voters += np.sum(wrong | judged & ((floors >= CLEAR_OF_ZERO) | (floors < 0)), axis=1)
        lowest, highest = (
            np.fmin(lowest, np.fmin.reduce(y.T)),
            np.fmax(highest, np.fmax.reduce(y.T)),
        )
    found = (voters >= MIN_TO_AGREE) & ((votes >= AGREEMENT * voters) | (lowest == highest))
    if len(rows := np.flatnonzero(found)):
        warn(
            "implausible",
            f"No maps for {counted(len(rows), 'image')} that seem empty, or in another unit: "
            f"{of.naming(rows)}. If they are right as they are, use --no-guards (guards=False in "
            "Python).",
        )
    return np.asarray(found)


def _written(layout: VoxelLayout, z: Array, path: Path) -> dict[str, object]:
    if not (count := int(np.count_nonzero(~np.isnan(z)))):
        # An earlier run's map must not pass for this one's.
        path.with_name(path.name + layout.geometry.suffix).unlink(missing_ok=True)
        return {"z": np.nan, "voxels": 0, "percent_low": np.nan, "percent_high": np.nan, MAP: ""}
    return {
        "z": float(np.nanmean(z, dtype=float)),
        "voxels": count,
        "percent_low": 100 * np.count_nonzero(z < -INTERVAL_Z) / count,
        "percent_high": 100 * np.count_nonzero(z > INTERVAL_Z) / count,
        MAP: layout.write(z, path).name,
    }


def adapt_images(
    matched: Matched,
    options: Adapt,
    workers: Workers,
    dataset: Dataset,
    output: Path,
    maps: PathLike | None = None,
) -> VoxelLayout:
    layout, note = matched.model.layout, options.note
    first_geometry(matched.scans.of(dataset))  # It stops the run if no image can be read.
    with scratch(output.parent) as work:
        block = matched.blocks(dataset, work, workers)

        def controls_in(k: int, guards: bool) -> NewSiteControls:
            match, voxels = block(k)
            return NewSiteControls([match.submodel], voxels, [match], Scoring(guards=guards))

        (first,), _ = controls_in(_fullest_block(layout), options.guards).adapted(Workers())
        reached = first.adaptation.sites

        def adapt_block(k: int) -> tuple[Path, pd.DataFrame]:
            with muted():
                (submodel,), (result,) = controls_in(k, False).adapted(Workers(), reached)
            write_block(path := work / f"{k}.centile", submodel.with_note(note))
            return path, new_site_table(*result)[
                ["site", "shift", "scale"]
            ] if maps else pd.DataFrame()

        done = workers.map(adapt_block, range(len(layout.ends)), "Adapting", long=True)
        write_blocks(output, layout, [path for path, _ in done])
    if maps is not None:
        table = pd.concat([table for _, table in done])
        sites = {site: effects for site, effects in table.groupby("site") if site in reached}
        for name, effects in zip(file_names(sites), sites.values(), strict=True):
            for effect in ("shift", "scale"):
                layout.write(effects[effect].to_numpy(), Path(maps) / f"{name}_{effect}")
    return layout
