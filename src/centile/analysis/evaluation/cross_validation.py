"""Run models over folds, on all cores, keeping finished fits for an interrupted run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.analysis.evaluation.evaluation_set import EvaluationSet, Folds, assign_folds
from centile.analysis.evaluation.held_out import (
    Outcome,
    Plans,
    Scored,
    held_out_cells,
    hold_out,
    outcome_of,
)
from centile.arrays import Array, centred, column_means
from centile.checkpoints import Checkpoints, fingerprint
from centile.data.cells import Labels, missing
from centile.data.dataset import Dataset, InMemory
from centile.data.reference import far_from_the_rest
from centile.data.ties import Seen
from centile.distributions.bounded import Bounds, between
from centile.errors import InputError
from centile.families.base import HALF_LOG_2PI
from centile.messages import how
from centile.methods.auto import GROSS_Z
from centile.model.fitting import cell_list, fit_submodel, reference_for
from centile.model.planning import plan_on
from centile.model.submodel import first_failure
from centile.model.ties import with_ties
from centile.notes import muted, warn
from centile.options import ModelSpec
from centile.parallel import Workers, slices

MAX_HELD_CELLS = 500_000_000


class Job(NamedTuple):
    plans: Plans
    training: Array
    test: Array
    fold: int
    pinball: bool = True


class CrossValidation:
    def __init__(
        self,
        sample: EvaluationSet,
        folds: Folds,
        seed: int,
        workers: Workers,
        checkpoints: Checkpoints,
    ) -> None:
        self.sample, self.workers, self.checkpoints = sample, workers, checkpoints
        self.fold, self.seed = assign_folds(sample.dataset, folds, seed), seed
        self.count = int(self.fold.max()) + 1
        self.usable = np.ones(len(sample), dtype=bool)
        self.blanked = [np.zeros((2, 0), dtype=np.intp)] * self.count
        """For each fold, the rows and measures of the cells that it is not to train on."""
        bounds = () if sample.bounds is None else vars(sample.bounds).values()
        self._digest = fingerprint((sample.dataset.fingerprint(), sample.values, seed, *bounds))

    def training(self, fold: int) -> Array:
        return np.flatnonzero(self.usable & (self.fold != fold))

    def test(self, fold: int) -> Array:
        return np.flatnonzero(self.usable & (self.fold == fold))

    def tested_folds(self) -> list[int]:
        return [k for k in range(self.count) if len(self.test(k))]

    def dataset(self, rows: Array, fold: int | None = None) -> Dataset:
        """Some rows; if they are a fold's training rows, with its gross errors blank."""
        values, dataset = self.sample.values[rows], self.sample.dataset
        if fold is not None:
            cells, columns = self.blanked[fold][:, np.isin(self.blanked[fold][0], rows)]
            values[np.searchsorted(rows, cells), columns] = np.nan
        return dataset.take(rows).with_values(dataset.measures, InMemory(values))

    def inputs(self, job: Job) -> tuple[object, ...]:
        """All that a job's outcome depends on."""
        return (self._digest, self.sample.measures, self.blanked[job.fold], *job)

    def compute(self, job: Job) -> Outcome:
        training, test = self.dataset(job.training, job.fold), self.dataset(job.test)
        return hold_out(job.plans, training, test, job.pinball, self.sample.bounds, self.seed)

    def outcome(self, job: Job) -> Outcome:
        return Outcome.of(
            self.checkpoints.get(self.inputs(job), lambda: self.compute(job).arrays())
        )

    def run(self, models: Sequence[Plans]) -> list[Outcome]:
        """Each one's scores of every row, each from the fold that left it out."""
        shape = self.sample.values.shape
        if len(models) * shape[0] * shape[1] > MAX_HELD_CELLS:
            raise InputError(
                f"Models by people by measures is over the limit of {MAX_HELD_CELLS:,}. Take the "
                "measures in parts" + how(", with --measures.", plain=".")
            )
        folds = self.tested_folds()
        jobs = [Job(plans, self.training(k), self.test(k), k) for plans in models for k in folds]
        outcomes = self.workers.map(self.outcome, jobs, "Cross-validating", long=True)
        return [self._pooled(outcomes[run]) for run in slices(len(jobs), len(folds))]

    def _pooled(self, folds: Sequence[Outcome]) -> Outcome:
        scored = Scored.blank(*self.sample.values.shape)
        for fold, outcome in zip(self.tested_folds(), folds, strict=True):
            scored[self.test(fold)] = outcome.scored
        error = np.sqrt(np.mean([one.standard_error**2 for one in folds], axis=0))
        status, seconds = (
            first_failure([one.status for one in folds]),
            [one.seconds for one in folds],
        )
        return Outcome(scored, error, status, np.hstack(seconds), max(one.error for one in folds))

    @np.errstate(all="ignore")
    def baseline(self) -> Array:
        """Each cell's log density under a normal with the mean and SD of its training rows."""
        values, density = self.sample.values, np.full(self.sample.values.shape, np.nan)
        for fold in range(self.count):
            training = values.copy()
            training[tuple(self.blanked[fold])] = np.nan
            known = training[self.training(fold)]
            mean, sd = column_means(known), np.sqrt(column_means(centred(known) ** 2))
            test = self.test(fold)
            density[test] = normal_log_density(values[test], mean, sd, self.sample.bounds)
        return density


@np.errstate(all="ignore")
def normal_log_density(values: Array, mean: Array, sd: Array, bounds: Bounds | None) -> Array:
    """For a value that stands for an interval, it is the log of that interval's probability."""
    density = -(((values - mean) / sd) ** 2) / 2 - np.log(sd) - HALF_LOG_2PI
    if bounds is None:
        return density
    low, high = ((end - mean) / sd for end in bounds.ends(values))
    return np.where(low < high, between(low, high)[1], density)


def screen(validation: CrossValidation, ties: Mapping[str, Seen]) -> tuple[Array, pd.DataFrame]:
    """Keep gross errors out of every fold's training. Returns those of the test cells, and a list.

    The judge is the default model, fitted within each fold, so test rows play no part in it.
    """
    sample, listed = validation.sample, []
    for column in sample.shown.covariates:
        name, cells = column.header, sample.dataset.covariates[column]
        if (absent := missing(cells)).any():
            warn(
                "left_out",
                f"Every model goes without the {absent.sum():,} rows that lack '{name}'.",
            )
        validation.usable &= ~absent
        if not isinstance(cells, Labels) and not absent.all():
            rows = np.flatnonzero(far_from_the_rest(cells))
            validation.usable[rows] = False
            listed.append(cell_list(sample.dataset, rows, name, cells[rows], "gross_covariate"))
    judges = with_ties([plan_on(sample.dataset, ModelSpec())], ties)

    def in_fold(fold: int) -> tuple[Array, Array]:
        training = validation.dataset(rows := validation.training(fold))
        submodels, gross = [], []
        for judge in judges:
            with muted():
                chosen, reference = (
                    training.of_measures(judge.measures),
                    reference_for(training, judge),
                )
                submodel, cells = fit_submodel(chosen, judge, reference, Workers())
            submodels.append(submodel)
            columns = pd.Index(sample.measures).get_indexer(judge.measures)[cells.measures]
            wrong = np.isin(cells.reasons, ["gross_error", "out_of_support"])
            gross.append(np.array([rows[cells.rows], columns])[:, wrong])
        test = held_out_cells(submodels, judges, validation.dataset(validation.test(fold)))
        z = outcome_of(test, Workers(), pinball=False).scored.z
        return np.hstack(gross), np.abs(z) > GROSS_Z

    gross = np.zeros(sample.values.shape, dtype=bool)
    folds = validation.tested_folds()
    found = validation.workers.map(in_fold, folds, "Finding gross errors", long=True)
    for fold, (blanked, held_out) in zip(folds, found, strict=True):
        validation.blanked[fold], gross[validation.test(fold)] = blanked, held_out
    if sample.bounds is not None:
        gross |= sample.bounds.outside(sample.values)
    untrained = np.zeros_like(gross)
    untrained[tuple(np.hstack(validation.blanked))] = True
    listed.append(sample.cells(gross, "gross_error"))
    listed.append(sample.cells(untrained & ~gross, "not_trained_on"))
    return gross, pd.concat([*filter(len, listed)] or listed[-1:], ignore_index=True)
