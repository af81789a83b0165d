"""The ways to get a model: fit one, open one, import one, or combine several.

What only some calls need is imported where it is used, so that each command starts sooner.
"""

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
from centile.io.images import VoxelLayout
from centile.io.reading import as_table
from centile.io.writing import table_format, write
from centile.methods.without_lumps import SIDES
from centile.model.file import StoredBlocks
from centile.model.fitting import fit_plans
from centile.model.harmonizing import prepared_table, with_typed_ages, without_heavy_ties
from centile.model.planning import plan_fit
from centile.model.reference_scores import with_joint
from centile.model.sex_codes import with_sex_codes
from centile.model.submodel import combined
from centile.model.ties import find_ties
from centile.model.visits import with_course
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


@function(Fit)
def fit(options: Fit) -> Model:
    """Fit a normative model to each measure of a table of healthy people.

    With `images` the model is an `ImageModel`, and an interrupted run resumes beside `output`.
    """
    check_model_output(options.output)
    workers = Workers.of(options)
    if options.images is not None:
        from centile.api.images import fit_image_model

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
        from centile.analysis.evaluation.held_out import out_of_fold_scores

        write(out_of_fold_scores(dataset, plans, workers), options.cv_scores)
    if options.left_out is not None:
        write(model.left_out, options.left_out)
    return kept(model, options.output)


@function(CvScores)
def cv_scores(options: CvScores) -> pd.DataFrame:
    """As `Model.score` of the reference, but each person's from a fit that left them out."""
    from centile.analysis.evaluation.held_out import out_of_fold_scores

    dataset, plans = plan_fit(selected(options), ModelSpec.of(options), options.guards)
    return out_of_fold_scores(dataset, plans, Workers.of(options))


@function(Harmonize)
def harmonize(options: Harmonize) -> pd.DataFrame:
    """A copy of the table with each site's shift and scale taken out of the measures.

    ComBat is learnt on every scan that `where` picks, and applied to all rows.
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
    """Open a saved model, from a path or an open file; or ready norms, such as "open", by name.

    A model of images is an `ImageModel`.
    """
    found = opened(path)
    if not isinstance(found, VoxelLayout):
        return Model(found)
    from centile.api.images import ImageModel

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
    """One model with the measures of several. Each keeps its own method and reference."""
    check_model_output(options.output)
    if not models:
        raise InputError("Name at least one model to combine.")
    submodels = with_sex_codes(list(map(submodels_of, models)), options.sex_codes)
    return kept(Model(combined(submodels)), options.output)


@variadic(Import)
def import_model(options: Import, *sources: Source) -> Model:
    """Turn published brain charts, or tables of L, M and S, into one ordinary model.

    The sources are the lifespan charts' FIT files, the PCN charts' zip files and lists of sites,
    folders of those, or tables.
    """
    from centile.published.sources import imported

    check_model_output(options.output)
    submodels = [each.with_note(options.note) for each in imported(sources, options)]
    return kept(Model(combined(submodels)), options.output)
