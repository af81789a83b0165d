"""Fit every voxel, block by block. Each finished block is a file, so a run can resume."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from centile.arrays import Array
from centile.data.output import PathLike
from centile.data.selection import EVERY_VALUE, refuse_mixed_diagnoses, select_rows
from centile.data.table import Table
from centile.errors import InputError, listing
from centile.images.file import VOXEL_STATUSES, Layout, write_images
from centile.images.geometry import Geometry, Unreadable, read_image
from centile.images.sources import scratch, voxel_names, with_voxels
from centile.images.stack import first_geometry, stack_images
from centile.model.contents import Contents
from centile.model.file import read_model, write_model
from centile.model.fitting import fit_table
from centile.model.options import Options
from centile.model.planning import covariate_columns
from centile.model.words import statuses
from centile.notes import log, quietly
from centile.parallel import Workers, slices
from centile.resume import fingerprint

BLOCK_VOXELS, BLOCK_CELLS = 1_000, 4_000_000
MOST_FITTED = 2_000_000


def reference_rows(table: Table, options: Options) -> tuple[Array, Options]:
    """The rows that `where` picks, and options that take all of those."""
    if options.measures or options.recipe or options.laterality or options.bilateral:
        raise InputError("With images, the measures are the voxels. Choose them with a mask.")
    rows, filters = select_rows(table, options.where)
    refuse_mixed_diagnoses(table, rows, {*filters, *covariate_columns(table, options)})
    return rows, replace(options, where=dict.fromkeys(filters, EVERY_VALUE))


def fit_images(
    table: Table,
    column: str,
    paths: Sequence[Path | None],
    mask: PathLike | None,
    options: Options,
    output: Path,
    workers: Workers,
) -> None:
    geometry = first_geometry(paths)
    inside, kept = _masked(mask, geometry), unfinished(output)
    with scratch(output.parent) as folder:
        stack = stack_images(paths, geometry, inside, folder, workers)
        status = np.zeros(geometry.size, dtype=np.int8)
        status[inside] = np.where(
            np.isnan(stack.lowest), *map(VOXEL_STATUSES.index, ("too_few", "constant"))
        )
        varying = np.flatnonzero(stack.lowest < stack.highest)
        if not 0 < len(varying) <= MOST_FITTED:
            raise InputError(
                f"A model takes 1 to {MOST_FITTED:,} voxels that vary, and there are"
                f" {len(varying):,}. Check the mask."
            )
        rows = np.flatnonzero(stack.readable)
        table, blocks = table.take(rows), slices(len(varying), block_size(len(rows)))

        def fitted(names: list[str], values: Array) -> Contents:
            own = with_voxels(table, names, values)
            return fit_table(own, replace(options, measures=names), Workers()).parts[0]

        # A tiny fit gives the notes about the table once, and any error before the long work.
        middle = varying[len(varying) // 2 :][:1]
        fitted(voxel_names(inside[middle]), stack.block(middle)[rows])

        def fit_block(block: slice) -> tuple[Path, Array]:
            names, values = voxel_names(inside[varying[block]]), stack.block(varying[block])[rows]
            return kept_block(
                kept, (table.digest(), options, names, values), lambda: fitted(names, values)
            )

        files, found = zip(*workers.map(fit_block, blocks, "Fitting", long=True), strict=True)
    status[inside[varying]] = np.concatenate(found)
    layout = Layout(geometry, column, inside[varying], tuple(own.stop for own in blocks), status)
    write_images(output, layout, files)
    shutil.rmtree(kept, ignore_errors=True)
    log.info(f"Voxels: {status_words(status)}.")


def block_size(people: int) -> int:
    return int(np.clip(BLOCK_CELLS // people, 16, BLOCK_VOXELS))


def unfinished(output: Path) -> Path:
    return output.absolute().with_name(f"{output.name}.unfinished")


def kept_block(
    folder: Path, inputs: tuple[object, ...], compute: Callable[[], Contents]
) -> tuple[Path, Array]:
    """A block's file and its voxels' statuses. Its name comes from all that it depends on."""
    path = folder / f"{fingerprint(inputs)}.centile"
    try:
        (contents,) = read_model(path)
    except InputError:
        with quietly():
            write_model([contents := compute()], path)
    return path, np.array([VOXEL_STATUSES.index(name) for name in statuses(contents)])


def status_words(status: Array) -> str:
    counts = zip(np.bincount(status), VOXEL_STATUSES, strict=False)
    return listing((f"{count:,} {name}" for count, name in counts if count), len(VOXEL_STATUSES))


def _masked(mask: PathLike | None, geometry: Geometry) -> Array:
    if mask is None:
        return np.arange(geometry.size)
    try:
        own, values = read_image(Path(mask))
    except Unreadable as error:
        raise InputError(f"The mask {mask} {error}.") from None
    if difference := geometry.difference(own):
        raise InputError(f"The mask {mask} does not match the images: it has {difference}.")
    if not len(inside := np.flatnonzero(np.nan_to_num(values))):
        raise InputError(f"The mask {mask} is empty.")
    return inside
