"""Fit on some rows and score others, so that a reference's scores are as honest as a stranger's."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from centile.analysis.evaluation.evaluation_set import assign_folds
from centile.analysis.ties import tie_breakers
from centile.arrays import Array
from centile.data.dataset import Dataset
from centile.data.selection import Column
from centile.distributions.base import PredictiveDistribution
from centile.distributions.bounded import Bounded, Bounds, between
from centile.errors import InputError
from centile.io.files import scratch
from centile.io.images import VoxelLayout
from centile.io.map_folder import INDEX, planned_maps
from centile.io.writing import write
from centile.model.cells import Cells, locate, whole_match, without_implausible
from centile.model.file import StoredBlocks
from centile.model.fitting import fit_plans
from centile.model.images import ImagePaths, Matched, score_images
from centile.model.plan import FitPlan
from centile.model.scoring import ScoreTable, with_carried
from centile.model.sites import rule_for_unseen_sites
from centile.model.submodel import Submodel
from centile.notes import muted
from centile.options import USUAL_THRESHOLD, Scoring
from centile.parallel import Workers

PINBALL_CENTILES = (1, 5, 95, 99)

Plans = Sequence[FitPlan] | InputError
"""One model's, for each group of measures; or why it has none."""
FOLDS, IMAGE_FOLDS = 10, 5


@dataclass(frozen=True)
class Scored:
    """(rows, measures), with NaN where there is no score. Many are held at once, so are float32."""

    z: Array
    drawn: Array
    """z with ties broken at random, which is what calibration is judged on."""
    log_density: Array
    residual: Array
    """The value minus the model's median."""
    pinball: Array

    @classmethod
    def blank(cls, rows: int, measures: int) -> Scored:
        return cls(*np.full((len(fields(cls)), rows, measures), np.nan, dtype=np.float32))

    def __getitem__(self, rows: Array) -> Scored:
        return Scored(*(part[rows] for part in vars(self).values()))

    def __setitem__(self, cells: Array, other: Scored | None) -> None:
        for name, part in vars(self).items():
            part[cells] = np.nan if other is None else getattr(other, name)


@dataclass(frozen=True)
class Outcome:
    scored: Scored
    standard_error: Array
    """(measures,): the root mean square of the scores' standard errors."""
    status: Array
    """How each measure's fit went."""
    seconds: Array = field(default_factory=lambda: np.full(1, np.nan))
    """The CPU time of the fit, or of each fold's."""
    error: str = ""

    def arrays(self) -> dict[str, Array]:
        cells = {"scored": [*vars(self.scored).values()]}
        return {name: np.asarray(value) for name, value in (vars(self) | cells).items()}

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> Outcome:
        arrays |= {"scored": Scored(*arrays["scored"]), "error": str(arrays["error"])}
        return cls(**arrays)


def fit_rows(dataset: Dataset, plans: Sequence[FitPlan]) -> list[Submodel]:
    with muted():
        return fit_plans(dataset, plans, Workers())[0]


def held_out_cells(
    submodels: Sequence[Submodel], plans: Sequence[FitPlan], dataset: Dataset
) -> list[Cells]:
    """Other rows of the dataset that they were fitted on, so no guard is needed."""
    folds = (replace(submodel, is_fold=True) for submodel in submodels)
    matches = map(whole_match, folds, (plan.columns for plan in plans), strict=True)
    with muted():
        rule = rule_for_unseen_sites(submodels)
        return [without_implausible(locate(match, dataset, rule)) for match in matches]


def _on_intervals(cells: Cells, bounds: Bounds | None) -> Cells:
    """A density cannot be set against a probability, so continuous models give the latter too."""
    if bounds is None or cells.submodel.bounds is not None:
        return cells
    own = bounds[pd.Index(cells.dataset.measures).get_indexer(cells.submodel.measures)]
    if not (own.step.any() or np.isfinite([own.low, own.high]).any()):
        return cells
    return replace(cells, submodel=replace(cells.submodel, bounds=own))


def hold_out(
    plans: Plans, training: Dataset, test: Dataset, pinball: bool, bounds: Bounds | None, seed: int
) -> Outcome:
    try:
        if isinstance(plans, InputError):
            raise plans
        start = time.thread_time()
        submodels = fit_rows(training, plans)
        seconds = np.array([time.thread_time() - start])
        located = [_on_intervals(cells, bounds) for cells in held_out_cells(submodels, plans, test)]
        return replace(outcome_of(located, Workers(), pinball, seed), seconds=seconds)
    except InputError as error:
        count = len(test.measures)
        blank = Scored.blank(len(test), count)
        return Outcome(blank, np.zeros(count), np.full(count, "refused"), error=str(error))


def outcome_of(
    located: Sequence[Cells], workers: Workers, pinball: bool = True, seed: int = 0
) -> Outcome:
    def errors(distribution: PredictiveDistribution, y: Array, share: Array) -> list[Array]:
        if isinstance(distribution, Bounded):
            low, high = distribution.sides(y)
            found, drawn = distribution.middle(y, low, high), between(low.z, high.z, share)[0]
        else:
            drawn = (found := distribution.evaluate(y)).z
        loss = np.zeros(y.shape)
        for level in np.array(PINBALL_CENTILES if pinball else ()) / 100:
            above = y - distribution.quantile(np.array(ndtri(level)))
            loss += above * (level - (above < 0)) / len(PINBALL_CENTILES)
        residual = y - distribution.fitted_quantile(np.zeros(()))
        return [found.z, drawn, found.log_density, residual, loss, found.standard_error]

    measures = pd.Index(located[0].dataset.measures)
    scored = Scored.blank(len(located[0].dataset), len(measures))
    error, status = np.zeros(len(measures)), np.full(len(measures), "not_fitted", dtype="U24")
    for cells in located:
        columns = measures.get_indexer(cells.names)
        shares = np.zeros(())
        if cells.submodel.bounds is not None:
            # Each fold has draws of its own, which are the same for every model.
            shares = tie_breakers(scored.z.shape, seed, *cells.dataset.rows[:1])[:, columns]
        numbers = cells.predict(workers).map(errors, 6, cells.values, shares)
        numbers[:, cells.status != 0] = np.nan
        # Values far beyond any real one must not overflow float32.
        np.clip(numbers, -1e30, 1e30, out=numbers)
        for part, found in zip(vars(scored).values(), numbers[:-1], strict=True):
            part[:, columns] = found
        counts = np.maximum(np.count_nonzero(cells.status == 0, axis=0), 1)
        error[columns] = np.sqrt(np.nansum(numbers[-1] ** 2, axis=0) / counts)
        status[columns] = cells.submodel.statuses[cells.measures]
    return Outcome(scored, error, status)


def out_of_fold_scores(
    dataset: Dataset, plans: Sequence[FitPlan], workers: Workers
) -> pd.DataFrame:
    fold = assign_folds(dataset, FOLDS, seed=0)

    def in_fold(k: int) -> pd.DataFrame:
        submodels = fit_rows(dataset.take(np.flatnonzero(fold != k)), plans)
        located = held_out_cells(submodels, plans, dataset.take(np.flatnonzero(fold == k)))
        scores = ScoreTable(located, USUAL_THRESHOLD, submodels).whole()
        return scores.assign(held_out=True)

    tables = workers.map(in_fold, range(FOLDS), "Cross-scoring", long=True)
    return with_carried(tables, dataset, dataset.roles)


class HeldOutMaps:
    """Maps of controls, each from a model that was made without them.

    They are planned before the main work, so that any fault shows at once.
    """

    def __init__(self, dataset: Dataset, scans: ImagePaths, folder: Path) -> None:
        self.dataset, self.scans, self.folder = dataset, scans, folder
        self.fold = assign_folds(dataset, min(IMAGE_FOLDS, int(dataset.family.max()) + 1), seed=0)
        self.maps = planned_maps(folder, dataset, scans.paths, held_out=True)

    def write(
        self,
        make: Callable[[Dataset, Path], VoxelLayout],
        columns: Mapping[str, Column],
        workers: Workers,
    ) -> None:
        """`make` writes the model of some of the rows."""
        tables = []
        for k in np.unique(self.fold):
            training, test = np.flatnonzero(self.fold != k), np.flatnonzero(self.fold == k)
            with scratch(self.folder) as work, muted():
                path = work / "fold.centile"
                model = StoredBlocks(path, make(self.dataset.take(training), path))
                options = Scoring(guards=False, new_sites=rule_for_unseen_sites([model[0]]))
                people = (
                    Matched(model, columns, self.scans),
                    self.dataset.take(test),
                    self.maps[test],
                )
                tables.append(score_images(*people, options, workers).assign(held_out=True))
        write(pd.concat(tables).sort_values("row"), self.folder / INDEX)
