"""A model of images, as users see it. It stays in its file, and is read a block at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from centile.analysis.evaluation.held_out import HeldOutMaps
from centile.api.model import Model, kept
from centile.api.tables import saved
from centile.arrays import Array
from centile.data.dataset import Dataset, make_dataset
from centile.data.selection import select_table
from centile.data.table import Table
from centile.errors import InputError, counted
from centile.io.archive import check_model_output
from centile.io.files import failing_as, is_path, permissions_of, written
from centile.io.image_paths import with_image_paths
from centile.io.images import VoxelLayout, status_summary, voxel_names
from centile.io.map_folder import INDEX, planned_maps
from centile.io.reading import as_sources, as_table
from centile.model.file import StoredBlocks
from centile.model.images import ImagePaths, Matched, adapt_images, fit_images, score_images
from centile.model.matching import match_columns, select_for
from centile.model.planning import plan_terms
from centile.model.submodel import Submodel, select
from centile.model.summary import reference_lines, summary_table
from centile.options import (
    USUAL_THRESHOLD,
    Adapt,
    Curves,
    Data,
    File,
    Files,
    Fit,
    ModelSpec,
    PathLike,
    Plot,
    Score,
    WorkersLike,
    as_list,
)
from centile.parallel import Workers
from centile.reports.figures import Figure


class ImageModel(Model):
    """A `Model` whose measures are the voxels of an image.

    Get one from `centile.fit` with `images`, or from `centile.load`. It can `score`, `adapt`,
    `save` and give its `info` as any model does. The example makes a tiny synthetic image for each
    person.

    Attributes:
        notes: These are the notes that were made with the model. They are never saved.

    Example:
        >>> import nibabel as nib
        >>> scans = controls[["id", "age"]][:40].assign(image=controls["id"] + ".nii")
        >>> for name in scans["image"]:
        ...     nib.Nifti1Image(rng.normal(9, 1, (2, 2, 2)), np.eye(4)).to_filename(name)
        >>> voxels = centile.fit(scans, images="image", method="ols")
        >>> voxels
        <centile.ImageModel: 8 voxels>
    """

    submodels: StoredBlocks

    @classmethod
    def made_by(cls, make: Callable[[Path], VoxelLayout], output: File | None) -> Self:
        """Unless the output is a path, the file is a temporary one that lasts as the model does."""
        with failing_as("make a temporary folder"):
            folder = "" if is_path(output) else tempfile.mkdtemp(prefix="centile-")
        path = Path(output) if is_path(output) else Path(folder, "model.centile")
        try:
            model = cls(StoredBlocks(path, make(path)))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
        kept(model, output)
        return model

    @property
    def _layout(self) -> VoxelLayout:
        return self.submodels.layout

    def __repr__(self) -> str:
        return f"<centile.ImageModel: {counted(len(self._layout.voxels), 'voxel')}>"

    @property
    def measures(self) -> list[str]:
        return voxel_names(self._layout.voxels)

    @property
    def people(self) -> int:
        return int(self.submodels[0].people)

    def _each(self, job: Callable[[Submodel], Any], workers: WorkersLike = None) -> list[Any]:
        blocks = self.submodels
        return Workers(workers).map(lambda k: job(blocks[k]), range(len(blocks)), long=True)

    def summary(self) -> pd.DataFrame:
        """Describe the fit of each voxel.

        Returns:
            A table with a row for each voxel that varied. `voxel` is its position in the flattened
            image.

        Example:
            >>> voxels.summary()["voxel"].tolist()
            [0, 1, 2, 3, 4, 5, 6, 7]
        """
        table = pd.concat(self._each(summary_table), ignore_index=True)
        return table.assign(voxel=self._layout.voxels)

    def _card(self) -> str:
        geometry, status = self._layout.geometry, status_summary(self._layout.status)
        shape = " x ".join(map(str, geometry.shape))
        first = f"A normative model of images of {shape} ({geometry.suffix})"
        return "\n".join([*reference_lines([self.submodels[0]], first), f"Voxels: {status}."])

    def save(self, path: File) -> None:
        if not (is_path(path) and Path(path).resolve() == self.submodels.path.resolve()):
            check_model_output(path)
            with self.submodels.path.open("rb") as source, written(path) as stream:
                shutil.copyfileobj(source, stream, 2**22)

    def curves(self, *index: int, **options: Any) -> pd.DataFrame:  # type: ignore[override]
        """Give the centile curves of one voxel, or of those that `measures` names.

        Args:
            *index: Give the voxel's position along each axis of the image, counting from 0.
            **options: Give any options of `Model.curves`.

        Returns:
            A table like that of `Model.curves`.

        Example:
            >>> voxels.curves(0, 1, 1, centiles=[50], ages=[40])["value"].round().tolist()
            [9.0]
        """
        if index:
            options["measures"] = self._voxel(index)
        return super().curves(**options)

    def plot(self, *index: Any, **options: Any) -> Figure:
        """Draw the centile chart of one voxel.

        Args:
            *index: Give the voxel's position along each axis of the image, or its name.
            **options: Give any options of `Model.plot`, apart from `data`.

        Returns:
            A Matplotlib figure.

        Example:
            >>> figure = voxels.plot(0, 1, 1)
        """
        if index and not isinstance(index[0], str):
            index = (self._voxel(index),)
        return super().plot(*index, **options)

    def _voxel(self, index: tuple[int, ...]) -> str:
        shape = self._layout.geometry.shape
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        # A surface's MGH file has two more axes, of length 1.
        index += (0,) * (len(shape) - len(index)) * (shape.count(1) == 2)
        inside = len(index) == len(shape) and all(
            isinstance(k, Integral) and 0 <= k < size for k, size in zip(index, shape, strict=True)
        )
        if not inside or (voxel := np.ravel_multi_index(index, shape)) not in self._layout.voxels:
            raise InputError(f"The model has no fit at {index}, in an image of {shape}.")
        return voxel_names(np.array([voxel]))[0]

    def _figures(
        self, chosen: Sequence[tuple[Submodel, int]], options: Curves | Plot, centiles: ArrayLike
    ) -> Iterator[Figure]:
        if options.data is not None:
            raise InputError("A voxel's chart shows only its curves, so it takes no data.")
        return super()._figures(chosen, options, centiles)

    def _select(self, measures: Sequence[str] | str | None) -> list[tuple[Submodel, Array]]:
        found = pd.Index(self.measures).get_indexer(as_list(measures))
        if not len(found) or found.min() < 0:
            raise InputError(f"This is a model of images. Name voxels, as in '{self.measures[0]}'.")
        blocks = np.unique(np.searchsorted(self._layout.ends, found, "right"))
        return select([self.submodels[k] for k in blocks], measures)

    def write_maps(self, folder: PathLike, workers: WorkersLike = None) -> list[Path]:
        """Write maps of each voxel's status, number of people, centre and spread.

        Args:
            folder: Write the maps to this folder.
            workers: Use this many processor cores. By default, all are used.

        Returns:
            The paths of the four maps.

        Example:
            >>> [path.name for path in voxels.write_maps("maps")]
            ['status.nii.gz', 'n.nii.gz', 'centre.nii.gz', 'spread.nii.gz']
        """

        def numbers(submodel: Submodel) -> Array:
            n = sum(stratum.statistics.n for stratum in submodel.strata)
            return np.column_stack([n, submodel.typical])

        layout, maps = self._layout, np.vstack(self._each(numbers, workers)).T
        paths = (Path(folder, name) for name in ("n", "centre", "spread"))
        return [
            layout.geometry.write(layout.status, Path(folder, "status")),
            *map(layout.write, maps, paths, strict=True),
        ]

    def _matched(self, data: Data, options: Score | Adapt) -> tuple[Dataset, Matched]:
        table, scans = _image_table(data, options, options.images or self._layout.column)
        selection = select_for(
            [first := self.submodels[0]], table, options, vars(options).get("where")
        )
        if isinstance(options, Adapt):
            selection.refuse_patients()
        columns = match_columns(first, selection)
        return make_dataset(selection, (), columns.values()), Matched(
            self.submodels, columns, scans
        )

    def _score(self, options: Score, workers: Workers) -> pd.DataFrame:
        if options.focal or options.findings:
            raise InputError("Voxels are too many for --focal or --findings.")
        if options.measures or options.wide or options.threshold != USUAL_THRESHOLD:
            raise InputError(
                "Maps hold every voxel's z, so take no --measures, --wide or --threshold."
            )
        folder, (dataset, matched) = _folder(options.output), self._matched(options.data, options)
        maps = planned_maps(folder, dataset, matched.scans.paths, held_out=False)
        # An earlier index is removed while the maps are written.
        with permissions_of(folder / INDEX, folder / INDEX):
            return saved(score_images(matched, dataset, maps, options, workers), folder / INDEX)

    def _adapt(self, options: Adapt, workers: Workers) -> Model:
        dataset, matched = self._matched(options.controls, options)
        adapt, maps = (
            partial(adapt_images, matched, options, workers),
            options.maps or options.sites,
        )
        held_out = options.cv_scores and HeldOutMaps(
            dataset, matched.scans, _folder(options.cv_scores)
        )

        def make(path: Path) -> VoxelLayout:
            # The folds come first, since the output may replace this model.
            if held_out:
                held_out.write(adapt, matched.columns, workers)
            return adapt(dataset, path, _folder(maps) if maps else None)

        return self.made_by(make, options.output)


def fit_image_model(options: Fit, header: str, workers: Workers) -> ImageModel:
    if options.measures or options.recipe or options.laterality or options.bilateral:
        raise InputError("With images, the measures are the voxels. Choose them with a mask.")
    if options.bounds:
        raise InputError("Voxels are taken as continuous, so images take no --bounds.")
    if options.left_out:
        raise InputError("Images take no --left-out. The map n counts each voxel's people.")
    table, scans = _image_table(options.data, options, header)
    selection = select_table(table, options, options.where)
    plan = plan_terms(selection, ModelSpec.of(options))
    selection.refuse_patients(plan.headers)
    dataset = make_dataset(selection, (), plan.columns.values())
    held_out = options.cv_scores and HeldOutMaps(dataset, scans, _folder(options.cv_scores))

    def make(path: Path) -> VoxelLayout:
        unfinished = path.absolute().with_name(f"{path.name}.unfinished")
        fit = partial(fit_images, plan, scans, options, unfinished, workers)
        layout = fit(dataset, path)
        if held_out:
            held_out.write(fit, plan.columns, workers)
        shutil.rmtree(unfinished, ignore_errors=True)
        return layout

    model = ImageModel.made_by(make, options.output)
    if options.maps is not None:
        model.write_maps(options.maps, options.workers)
    return model


def _image_table(data: Data, options: Files, header: str) -> tuple[Table, ImagePaths]:
    table, header, paths = with_image_paths(
        as_table(data, options), header, as_sources(data), options
    )
    return table, ImagePaths(header, paths)


def _folder(output: File | None) -> Path:
    if not is_path(output):
        raise InputError("Maps need the path of a folder to go to.")
    return Path(output).absolute()
