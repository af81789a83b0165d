"""The ways to get a model: fit one, open one, import one, or combine several."""

import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from centile.api.model import Model, kept, opened, submodels_of
from centile.api.signatures import function, variadic
from centile.api.tables import saved, selected
from centile.errors import InputError
from centile.io.archive import check_model_output
from centile.io.files import is_path, written
from centile.io.reading import as_table
from centile.notes import muted
from centile.options import (
    Combine,
    CvScores,
    File,
    Fit,
    Harmonize,
    Import,
    ModelLike,
    ModelSpec,
    Scoring,
    Source,
)
from centile.parallel import Workers
lazy from centile.analysis.evaluation.held_out import out_of_fold_scores
lazy from centile.api.images import ImageModel, fit_image_model
lazy from centile.io.images import VoxelLayout
lazy from centile.io.writing import table_format, write
lazy from centile.methods.without_lumps import SIDES
lazy from centile.model.file import StoredBlocks
lazy from centile.model.fitting import fit_plans
lazy from centile.model.harmonizing import prepared_table, with_typed_ages, without_heavy_ties
lazy from centile.model.planning import plan_fit
lazy from centile.model.reference_scores import with_joint
lazy from centile.model.sex_codes import with_sex_codes
lazy from centile.model.submodel import combined
lazy from centile.model.ties import find_ties
lazy from centile.model.visits import with_course
lazy from centile.published.sources import imported


@function(Fit)
def fit(options: Fit) -> Model:
    """Fit centile curves to each measure of a table of healthy people.

    The table needs a row for each scan, an age, and a column for each measure. Sex and site are
    used if they are there.

    Returns:
        A `Model`. With `images` it is an `ImageModel`, and an interrupted fit resumes from a folder
        beside `output`.

    Example:
        >>> centile.fit(cohort, where={"diagnosis": "control"}, covariates=["icv"])
        <centile.Model: auto, 2 measures, 200 people>
    """
    check_model_output(options.output)
    workers = Workers.of(options)
    if options.images is not None:
        return fit_image_model(options, options.images, workers)
    if options.mask or options.maps:
        raise InputError("A mask, or maps, need images. Name their column with --images.")
    for file in filter(None, [options.cv_scores, options.left_out]):
        table_format(file)
    dataset, plans = plan_fit(selected(options), ModelSpec.of(options), options.guards)
    submodels, left_out = fit_plans(dataset, plans, workers, options.note)
    lumps = [table["row"] for table in left_out if table["reason"].iloc[0] in SIDES]
    fits = zip(submodels, plans, strict=True)
    submodels = [with_course(each, plan.columns, dataset) for each, plan in fits]
    model = Model(with_joint(submodels, plans, dataset, np.hstack([[], *lumps]), workers), left_out)
    if options.cv_scores is not None:
        write(out_of_fold_scores(dataset, plans, workers), options.cv_scores)
    if options.left_out is not None:
        write(model.left_out, options.left_out)
    return kept(model, options.output)


@function(CvScores)
def cv_scores(options: CvScores) -> pd.DataFrame:
    """Score the healthy people themselves, each by a fit that left them out.

    People look too normal to a model that was fitted to them. These scores can fairly be compared
    with those of patients.

    Returns:
        A table like that of `Model.score`.

    Example:
        >>> held_out = centile.cv_scores(controls, covariates="icv")
        >>> print(f"{held_out['z'].std():.0f}")  # A right model gives an SD of 1.
        1
    """
    dataset, plans = plan_fit(selected(options), ModelSpec.of(options), options.guards)
    return out_of_fold_scores(dataset, plans, Workers.of(options))


@function(Harmonize)
def harmonize(options: Harmonize) -> pd.DataFrame:
    """Take the differences between sites out of a table, with ComBat.

    Each site's shift and scale are learnt from the scans that `where` picks, and taken out of all
    rows.

    Returns:
        A copy of the table, with the harmonised values.

    Example:
        >>> harmonised = centile.harmonize(cohort, where="diagnosis=control", covariates="icv")
        >>> harmonised.shape == cohort.shape
        True
    """
    # The straight-line fit gives the guards something to check the other table against.
    combat: dict[str, Any] = {"harmonize": options.method, "harmonize_by": options.by}
    spec = replace(ModelSpec.of(options), method="ols", by=None, **combat)
    selection = selected(options)
    # The table's ages are announced once, when it is harmonised.
    with muted() if options.apply is None else nullcontext():
        selection = with_typed_ages(selection)
    dataset, plans = plan_fit(selection, spec, options.guards)
    plans = [replace(without_heavy_ties(plan), each_person_once=False) for plan in plans]
    submodels, _ = fit_plans(dataset, plans, Workers(), for_scores=False)
    table = (
        selection.everyone().table if options.apply is None else as_table(options.apply, options)
    )
    scoring = replace(Scoring.of(options), guards=options.guards and options.apply is not None)
    if options.apply is not None:  # Its headers may differ, so the roles are found afresh.
        scoring = replace(scoring, id=None, age=None, sex=None, site=None, ignore=None)
    return saved(
        prepared_table(submodels, table, scoring, find_ties(dataset, None)), options.output
    )


def load(path: File) -> Model:
    """Open a saved model, or ready norms.

    Args:
        path: Give a model's path, an open file, or the name of ready norms, such as "open".

    Returns:
        A `Model`, or an `ImageModel` if it is a model of images.

    Example:
        >>> norms = centile.load("open")
        >>> "Left-Hippocampus" in norms.measures
        True
    """
    found = opened(path)
    if not isinstance(found, VoxelLayout):
        return Model(found)
    if is_path(path):
        return ImageModel(StoredBlocks(Path(path), found))

    def copied(target: Path, source: Any = path) -> VoxelLayout:
        source.seek(0)
        with written(target) as stream:
            shutil.copyfileobj(source, stream)
        return found

    return ImageModel.made_by(copied, None)


@variadic(Combine)
def combine(options: Combine, *models: ModelLike) -> Model:
    """Put models of different measures together.

    Args:
        *models: Give the models, or their files.

    Returns:
        One `Model` with all of their measures. Each keeps its own method and reference.

    Example:
        >>> left = centile.fit(controls, measures="Left-*")
        >>> right = centile.fit(controls, measures="Right-*", method="ols")
        >>> centile.combine(left, right).measures
        ['Left-Hippocampus', 'Right-Hippocampus']
    """
    check_model_output(options.output)
    if not models:
        raise InputError("Name at least one model to combine.")
    submodels = with_sex_codes(list(map(submodels_of, models)), options.sex_codes)
    return kept(Model(combined(submodels)), options.output)


@variadic(Import)
def import_model(options: Import, *sources: Source) -> Model:
    """Turn published brain charts, or tables of L, M and S, into a model.

    Args:
        *sources: Give the lifespan charts' FIT files, the PCN charts' zip files and lists of sites,
            folders of those, or tables of L, M and S.

    Returns:
        A `Model`, which works as a fitted one does.

    Example:
        >>> lms = pd.DataFrame({"age": [2, 10], "L": 1, "M": [12, 32], "S": 0.1})
        >>> charts = centile.import_model(lms, name="weight")
        >>> charts.score(pd.DataFrame({"age": [10], "weight": [35.2]}))["z"].round(1).tolist()
        [1.0]
    """
    check_model_output(options.output)
    submodels = [each.with_note(options.note) for each in imported(sources, options)]
    return kept(Model(combined(submodels)), options.output)
