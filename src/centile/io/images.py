"""Many people's images, stacked on disk to be read by blocks, and a model's place in them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from centile.arrays import Array
from centile.errors import InputError, counted, listing
from centile.io.files import whole_file
from centile.io.image_formats import MAX_VOXELS, Geometry, Unreadable, read_image
from centile.notes import warn
from centile.options import PathLike
from centile.parallel import Workers, slices

VOXEL_STATUSES = (
    *("outside_mask", "ok", "too_few", "constant", "mostly_constant"),
    *("constant_within_site", "determined", "not_converged", "not_positive"),
    *("poor_fit", "not_a_proportion"),
)
CHUNK_CELLS, CHUNK_PEOPLE = 16_000_000, 200
BLOCK_VOXELS, BLOCK_CELLS = 1_000, 4_000_000


@dataclass(frozen=True)
class VoxelLayout:
    """Where a model's measures are in the image."""

    geometry: Geometry
    column: str
    """The one that held the reference's paths."""
    voxels: Array
    """The positions, in the flattened image, of those that have a fit."""
    ends: tuple[int, ...]
    """Where each block ends in `voxels`."""
    status: Array
    """For every voxel of the image, as a position in VOXEL_STATUSES."""

    def block(self, k: int) -> slice:
        return slice(self.ends[k - 1] if k else 0, self.ends[k])

    def write(self, values: Array, path: Path) -> Path:
        """A map of a value for each fitted voxel, with NaN elsewhere."""
        return self.geometry.write(values, path, self.voxels)

    def __post_init__(self) -> None:
        if not (
            len(self.status) == self.geometry.size <= MAX_VOXELS
            and 0 <= self.voxels.min() <= self.voxels.max() < self.geometry.size
            and 0 <= self.status.min() <= self.status.max() < len(VOXEL_STATUSES)
            and self.ends[-1] == len(self.voxels)
            and self.geometry.suffix
            in (".nii.gz", ".mgz", ".func.gii", ".dscalar.nii", ".pscalar.nii")
        ):
            raise ValueError("its parts do not agree")


def voxel_names(voxels: Array) -> list[str]:
    """By position in the flattened image."""
    return [f"voxel {k}" for k in voxels.tolist()]


def read_mask(mask: PathLike | None, geometry: Geometry) -> Array:
    if mask is None:
        return np.arange(geometry.size)
    try:
        found, values = read_image(Path(mask))
    except Unreadable as error:
        raise InputError(f"The mask {mask} {error}.") from None
    if difference := geometry.difference(found):
        raise InputError(f"The mask {mask} does not match the images: it has {difference}.")
    if not len(inside := np.flatnonzero(np.nan_to_num(values))):
        raise InputError(f"The mask {mask} is empty.")
    return inside


def status_summary(status: Array) -> str:
    counts = zip(np.bincount(status), VOXEL_STATUSES, strict=False)
    return listing((f"{count:,} {name}" for count, name in counts if count), len(VOXEL_STATUSES))


@dataclass(frozen=True)
class Stack:
    files: tuple[Path, ...]
    """Each holds (voxels, some people)."""
    readable: Array
    """For each person."""
    lowest: Array
    highest: Array
    """For each voxel; NaN where it is empty."""

    def read(self, rows: Array, columns: Array) -> Array:
        """(people, voxels). The files are mapped only briefly, so that memory stays bounded."""
        parts = [np.load(file, mmap_mode="r")[columns] for file in self.files]
        return np.array(np.hstack(parts).T[rows], dtype=float, order="C")


def block_size(people: int) -> int:
    return int(np.clip(BLOCK_CELLS // people, 16, BLOCK_VOXELS))


def first_geometry(paths: Array) -> Geometry:
    """The commonest of the first few, so that one odd image is the one that gets named."""
    found: list[Geometry] = []
    fault = "No row has a path"
    for path in filter(None, paths):
        try:
            found.append(read_image(path)[0])
        except Unreadable as error:
            fault = f"{path} {error}"
        if len(found) == 3:
            break
    if not found:
        raise InputError(f"No image could be read. {fault}.")
    return max(found, key=lambda geometry: sum(not geometry.difference(other) for other in found))


def stack_images(
    paths: Array, geometry: Geometry, voxels: Array, folder: Path, workers: Workers
) -> Stack:
    """A person whose image cannot be read is named, and has missing values."""

    def chunk(rows: slice) -> tuple[Path, Array, list[str], list[str], Array]:
        values: list[Array] = []
        unreadable, mismatched, blank = [], [], np.full(len(voxels), np.nan, dtype=np.float32)
        for path in paths[rows]:
            values.append(blank)
            try:
                if path is None:
                    raise Unreadable("has no path")
                found, data = read_image(path)
                if difference := geometry.difference(found):
                    mismatched.append(f"{path} has {difference}")
                else:
                    values[-1] = data[voxels]
            except Unreadable as error:
                unreadable.append(f"{path or 'a row'} {error}")
        cells, file = np.array(values), folder / f"images-{rows.start}.npy"
        save_array(file, cells.T)
        extremes = np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)])
        readable = np.array([image is not blank for image in values])
        return file, readable, unreadable, mismatched, extremes

    runs = slices(len(paths), int(np.clip(CHUNK_CELLS // len(voxels), 1, CHUNK_PEOPLE)))
    files, readable, unreadable = [], [], []
    lowest, highest = np.full((2, len(voxels)), np.nan)
    # In rounds, so that a mismatch stops the run early and the extremes do not pile up.
    for part in slices(len(runs), 64):
        done = workers.map(chunk, runs[part], "Reading images", long=len(runs) > 2)
        if mismatched := [fault for result in done for fault in result[3]]:
            raise InputError(
                f"Images must share one geometry, but {listing(mismatched, 4)}. Resample them to"
                " one template."
            )
        for file, read, faults, _, (low, high) in done:
            files.append(file)
            readable.append(read)
            unreadable += faults
            lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)
    if unreadable:
        warn("unreadable", f"Left out {counted(len(unreadable), 'image')}: {listing(unreadable)}.")
    return Stack(tuple(files), np.concatenate(readable), lowest, highest)


def save_array(path: Path, values: Array) -> None:
    with whole_file(path) as temporary:
        np.save(temporary, np.ascontiguousarray(values))
