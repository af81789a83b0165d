"""The model file: the tag and the keys of each record, and the checks on opening one.

Tags and keys are the format, and classes and attributes are not. See docs/model-file.md.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from centile.arrays import Array, PerMeasure, spaced
from centile.data.reference import Coding
from centile.distributions.bounded import Bounds
from centile.distributions.hurdle import Hurdle
from centile.distributions.regression import Estimates, Regression, Scale
from centile.distributions.tabulated import CurveValues, LmsTable, LmsValues, StoredCurves
from centile.errors import InputError
from centile.io.archive import Format, Record, inner_archive, opened_archive
from centile.io.files import name_of
from centile.io.image_formats import Geometry
from centile.io.images import VoxelLayout
from centile.methods.base import FitStatistics, Stratum
from centile.methods.combat import Combat, SiteEffects
from centile.methods.coverage import Coverage
from centile.methods.preparation import Fences, Preparation, Proportion, Residual
from centile.model.course import Clock, Course, Sizes
from centile.model.credit import Credit
from centile.model.joint import Joint
from centile.model.migrations import MIGRATIONS
from centile.model.site_ages import SiteAges
from centile.model.site_effects import Adaptation, Offsets
from centile.model.statuses import CODES, cell_status
from centile.model.submodel import Demographics, Submodel
from centile.options import File, PathLike
from centile.solver.arrow import Covariance
from centile.terms.shapes import FractionalPowers, Levels, Powers, PowersOfLog, Products, Spline
from centile.terms.structure import Predictor, Structure
from centile.terms.term import Term
from centile.terms.variables import AVERAGE, SITE, Factor, Numeric

LARGEST_SHAPE = 10_000
MAX_EXACT, VOXELS_TO_JUDGE, LEAST_EIGENVALUE = 20_000, 16, 1e-4

# A key holds the attribute of that name, unless it is written key=attribute.
_TAGS: dict[str, tuple[type, str]] = {
    "submodel": (
        Submodel,
        """measures variables=reference_variables preparation by strata averaged method people
        headers coding description demographics assumed adaptation note software pooled_sites
        site_ages is_fold bounds joint follows courses credit any_site""",
    ),
    "credit": (Credit, "name about software licence citations instead"),
    "coding": (Coding, "sex_codes age_unit disputed named"),
    "demographics": (Demographics, "ages levels"),
    "numeric": (Numeric, "minimum maximum low high typical"),
    "factor": (Factor, "levels typical"),
    "stratum": (Stratum, "norm statistics own_curves"),
    "statistics": (
        FitStatistics,
        """status n left_out deviance edf details typical coverage floor explained failed set_aside
        scans""",
    ),
    "coverage": (Coverage, "limits seen thin ages"),
    "site-ages": (SiteAges, "confounding limits shared"),
    "adaptation": (Adaptation, "sites controls offsets"),
    "offsets": (Offsets, "effects coupling conditional known"),
    "course": (Course, "clock longest sizes measures sites"),
    "clock": (Clock, "gap youngest middle oldest power young_noise old_noise"),
    "course-sizes": (Sizes, "people variances log_covariance drift drift_covariance pull"),
    "regression": (Regression, "family_name structure widening estimates"),
    "bounds": (Bounds, "low high step low_pole high_pole least most"),
    "joint": (
        Joint,
        "measures loadings unique focal_scale global_scale rises global_rise distances",
    ),
    "hurdle": (Hurdle, "share size"),
    "estimates": (Estimates, "scale coefficients covariance group_sd precision"),
    "scale": (Scale, "centre spread bend"),
    "covariance": (Covariance, "dense coupling conditional"),
    "structure": (Structure, "variables predictors group grouped"),
    "predictor": (Predictor, "terms transform"),
    "term": (Term, "shape column by log_shift pooled others"),
    "levels": (Levels, "count"),
    "powers": (Powers, "lowest highest"),
    "spline": (Spline, "inner_knots"),
    "fractional-powers": (FractionalPowers, "start span floor"),
    "powers-of-log": (PowersOfLog, "start span powers"),
    "products": (Products, "degrees"),
    "stored-curves": (StoredCurves, "ages estimates moves_values"),
    "curve-values": (CurveValues, "values people"),
    "lms-table": (LmsTable, "ages estimates"),
    "lms-values": (LmsValues, "values"),
    "preparation": (Preparation, "fences steps"),
    "fences": (Fences, "by limits"),
    "proportion": (Proportion, "column mean"),
    "residual": (Residual, "column means slopes"),
    "combat": (Combat, "variables kept by effects knee people"),
    "site-effects": (SiteEffects, "intercept slopes shift scale"),
    "voxel-layout": (VoxelLayout, "geometry column voxels ends status"),
    "geometry": (Geometry, "suffix shape affine space layout"),
}
MODEL_FORMAT = Format(
    {
        tag: Record(kind, {key.partition("=")[0]: key.rpartition("=")[2] for key in keys.split()})
        for tag, (kind, keys) in _TAGS.items()
    },
    MIGRATIONS,
)


def write_submodels(file: File, submodels: Sequence[Submodel]) -> None:
    """A table of very many measures is of vertices or voxels, and is stored as they are."""
    stored = [_compact(each) if len(each.measures) > MAX_EXACT else each for each in submodels]
    MODEL_FORMAT.write(file, {"submodels": stored})


def write_block(file: PathLike, submodel: Submodel) -> None:
    write_submodels(file, [_compact(submodel)])


def _compact(submodel: Submodel) -> Submodel:
    """Covariances are most of a model, and a z needs only a few of their digits."""
    return _with_covariances(submodel, _rounded)


def _with_covariances(submodel: Submodel, change: Callable[[Covariance], Covariance]) -> Submodel:
    def changed(stratum: Stratum) -> Stratum:
        if not isinstance(norm := stratum.norm, Regression):
            return stratum
        estimates = replace(norm.estimates, covariance=change(norm.estimates.covariance))
        return replace(stratum, norm=replace(norm, estimates=estimates))

    return replace(submodel, strata=tuple(map(changed, submodel.strata)))


@np.errstate(all="ignore")
def _rounded(covariance: Covariance) -> Covariance:
    """Unless terms are nearly collinear, when a variance is a small difference of large ones."""
    dense = covariance.dense
    # Voxels share a design, so a few speak for all.
    some = dense[spaced(np.flatnonzero(dense.any(axis=(1, 2))), VOXELS_TO_JUDGE)]
    sd = np.sqrt(np.einsum("mii->mi", some))
    correlations = np.nan_to_num(some / sd[:, None] / sd[..., None])
    np.einsum("mii->mi", correlations)[...] = 1
    safe = np.linalg.eigvalsh(correlations).min(initial=1) > LEAST_EIGENVALUE
    rounded = _in_precision(np.float32, covariance)
    fits = all(np.isfinite(part).all() for part in _leaves(rounded))
    return rounded if safe and fits else covariance


def _in_precision(precision: type, covariance: Covariance) -> Covariance:
    return Covariance(*(np.asarray(part, precision) for part in _leaves(covariance)))


def write_blocks(file: PathLike, layout: VoxelLayout, blocks: Iterable[Path]) -> None:
    """A model of images. Each block of voxels is a model file of its own."""
    MODEL_FORMAT.write(file, {"images": layout}, blocks)


def read_model(file: File) -> Sequence[Submodel] | VoxelLayout:
    with opened_archive(file) as archive:
        body = MODEL_FORMAT.read(archive, name_of(file))
        if isinstance(layout := body.get("images"), VoxelLayout):
            return layout
        first, *others = body["submodels"]
        return [_checked(submodel) for submodel in (first, *others)]


class StoredBlocks(Sequence[Submodel]):
    """The submodels of a model of images. They stay in its file, and are read one at a time."""

    def __init__(self, path: Path, layout: VoxelLayout) -> None:
        self._path, self.layout, self._stamp = path.absolute(), layout, _stamp(path)

    @property
    def path(self) -> Path:
        if _stamp(self._path) != self._stamp:
            raise InputError(f"{self._path} has changed since it was opened. Load it again.")
        return self._path

    def __len__(self) -> int:
        return len(self.layout.ends)

    def __getitem__(self, k: Any) -> Any:
        voxels = self.layout.voxels[self.layout.block(k := range(len(self))[k])]
        with opened_archive(self.path) as archive, inner_archive(archive, k) as inner:
            (submodel,) = MODEL_FORMAT.read(inner, self._path)["submodels"]
            if len(submodel.measures) != len(voxels):
                raise ValueError("its parts do not agree")
            return _checked(_with_covariances(submodel, partial(_in_precision, float)))


def _stamp(path: Path) -> tuple[int, int] | None:
    return (stat.st_size, stat.st_mtime_ns) if path.exists() and (stat := path.stat()) else None


def _leaves(record: Any) -> list[Array]:
    if isinstance(record, PerMeasure):
        return [array for part in vars(record).values() for array in _leaves(part)]
    return [record]


def _checked(submodel: Submodel) -> Submodel:
    """Score one made-up person in each stratum, so that parts which disagree fail here."""
    count, adaptation = len(submodel.measures), submodel.adaptation
    estimates = [*(stratum.norm.estimates for stratum in submodel.strata), *adaptation.offsets]
    numbers = [array for record in estimates for array in _leaves(record)]
    statistics = submodel.statistics
    regressions = [s.norm for s in submodel.strata if isinstance(s.norm, Regression)]
    predictors = [step.kept for step in submodel.preparation.steps if isinstance(step, Combat)]
    predictors += [predictor for norm in regressions for predictor in norm.structure.predictors]
    for shape in (term.shape for predictor in predictors for term in predictor.terms):
        sized = isinstance(shape, Levels | Powers | Products)
        if sized and max(map(np.max, vars(shape).values())) > LARGEST_SHAPE:
            raise ValueError("a term is too large")
    if (
        any(len(array) != count for array in chain(numbers, *map(_leaves, statistics)))
        or not all(np.isfinite(array).all() for array in numbers)
        or not all(set(record.status) <= CODES.keys() for record in statistics)
        or (submodel.bounds is not None and submodel.bounds.count != count)
        or len(submodel.follows) not in (0, count)
        or not all(course.is_sound(count) for course in submodel.courses)
        or not submodel.age.low <= submodel.age.high
        or not submodel.variables.keys() <= submodel.headers.keys()
        or not all(isinstance(text, str) for text in (*submodel.measures, submodel.note))
        or len(adaptation.sites) != len(adaptation.controls)
        or any(offsets.known.shape[1] != len(adaptation.sites) for offsets in adaptation.offsets)
    ):
        raise ValueError("its parts do not agree")
    if joint := submodel.joint:
        parts = joint.loadings, joint.unique, joint.focal_scale
        if (
            {*map(len, parts)} != {len(joint.measures)}
            or not np.isfinite(joint.loadings).all()
            or not joint.unique.min() > 0
        ):
            raise ValueError("its correlations are not of its measures")
    rows = [submodel.typical_row(level) for level in range(len(submodel.strata))]
    if adaptation.sites:
        last = len(submodel.reference_sites) + len(adaptation.sites) - 1
        rows = [row | {SITE: np.array([site])} for row in rows for site in (AVERAGE, last)]
    typical = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    submodel.predict(typical, np.array([count - 1])).evaluate(np.ones(()))
    cell_status(submodel, np.array([count - 1]), typical, np.zeros(len(rows)))
    return replace(submodel, strata=tuple(_with_gaps(submodel, each) for each in submodel.strata))


def _with_gaps(submodel: Submodel, stratum: Stratum) -> Stratum:
    coverage, people = stratum.statistics.coverage, submodel.demographics
    if coverage.thin.size or people is None or 0 not in people.ages:
        return stratum
    coverage = coverage.with_gaps_of(people.ages, submodel.reference_variables, stratum.own_curves)
    return replace(stratum, statistics=replace(stratum.statistics, coverage=coverage))
