"""Judge a saved model on new controls, or a specification by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from centile.analysis import labelled
from centile.analysis.evaluation.cross_validation import CrossValidation, normal_log_density
from centile.analysis.evaluation.evaluation_set import EvaluationSet, Shown
from centile.analysis.evaluation.held_out import Outcome, fit_rows, held_out_cells, outcome_of
from centile.analysis.evaluation.metrics import (
    FITS,
    all_metrics,
    calibration,
    failures_in_words,
    shared_error,
    stability,
    subsets,
    verdicts,
)
from centile.analysis.ties import in_table_order, plain_bounds, side_by_side
from centile.arrays import Array
from centile.checkpoints import Checkpoints
from centile.data.dataset import Dataset
from centile.data.headers import Headers
from centile.data.roles import ROLES
from centile.data.selection import Selection
from centile.data.table import Table
from centile.errors import InputError, counted, listing
from centile.methods.auto import GROSS_Z
from centile.model.cells import Cells
from centile.model.charts import Chart, charts
from centile.model.matching import cells_of, select_for
from centile.model.plan import FitPlan
from centile.model.planning import plan_fit, plan_terms
from centile.model.population import population_words
from centile.model.submodel import Submodel, credits_of
from centile.notes import muted
from centile.options import Evaluate, ModelSpec, as_list
from centile.parallel import Workers
from centile.terms.variables import SITE

MAX_GROSS = 0.005
"""A larger share of values that far out is the model's fault, and counts against it."""


class Evaluation:
    """Print it for the verdicts. `metrics` has a row for each measure."""

    def __init__(
        self,
        sample: EvaluationSet,
        result: Outcome,
        baseline: Array,
        inflation: Array,
        how: str,
        located: Callable[[Sequence[str]], Sequence[Cells]],
        show: Sequence[str],
        saved: Sequence[Cells] = (),
    ) -> None:
        """`located` gives at least these measures' cells, under a model of all the people.

        `saved` are all of the cells, if the model was given and not fitted here.
        """
        self.credits = credits_of(cells.submodel for cells in saved)
        self._scanners = population_words(saved)
        self.sample, self.how, self._located = sample, how, located
        scored, everyone = result.scored, np.arange(len(sample))
        gross = np.abs(scored.z) > GROSS_Z
        gross &= gross.sum(axis=0) <= max(1, MAX_GROSS * len(sample))
        self.left_out = sample.cells(gross, "gross_error")
        scored[gross] = None
        self.z, self.tied = scored.drawn, np.any(np.abs(scored.drawn - scored.z) > 0, axis=0)
        self.metrics, self.by_group = all_metrics(sample, scored, baseline)
        self.metrics["cpu_seconds"] = result.seconds.mean() / len(sample.measures)
        self.metrics["status"] = result.status
        self.metrics = self.metrics.join(verdicts(sample, self.z, result.status, inflation))
        groups = [({"by": "all", "level": "all"}, everyone), *subsets(sample)]
        self.calibration = labelled([(k, calibration(sample, self.z[r])) for k, r in groups])
        self.stability = stability(sample, scored)
        found = {name: Headers(sample.measures).find(name) for name in show}
        if unknown := [name for name, measure in found.items() if measure is None]:
            raise InputError(f"show must name measures of the model, not {listing(unknown)}.")
        self.show = list(filter(None, found.values()))

    @property
    def findings(self) -> list[str]:
        table, scores = self.metrics, int(np.count_nonzero(~np.isnan(self.z)))
        low, high = (100 * np.sum(side * self.z > 1.96) / max(scores, 1) for side in (-1, 1))
        tied = listing(compress(self.sample.measures, self.tied))
        return [
            f"{counted(len(table), 'measure')} of {counted(len(self.sample), 'row')}, {self.how}.",
            f"No fault found in {np.sum(table['verdict'] == FITS):,}; "
            f"{table['flagged'].sum():,} misfit.",
            f"{low:.1f}% of scores are under the 2.5th centile, and {high:.1f}% over the 97.5th.",
            f"{counted(len(self.left_out), 'value')} left out as gross errors.",
            *[f"For these checks, ties are broken at random in {tied}."] * bool(tied),
            *filter(None, [self._scanners]),
        ]

    def __repr__(self) -> str:
        faults = self.metrics.sort_values("p").pipe(lambda table: table[table["verdict"] != FITS])
        lines = [f"  {row.measure}: {row.verdict}" for row in faults.head(10).itertuples()]
        more = [f"  and {len(faults) - 10:,} more"] * (len(faults) > 10)
        return "\n".join([*self.findings, *lines, *more])

    def charts(self, names: Sequence[str]) -> list[Chart]:
        located = self._located(names)
        usable = {
            name: (cells.submodel, k)
            for cells in located
            for name, k in zip(cells.names, cells.measures, strict=True)
            if cells.submodel.usable[k]
        }
        chosen = [usable[name] for name in names if name in usable]
        with muted():
            return list(charts(chosen, located))


def cross_validated(selection: Selection, options: Evaluate, kept: Checkpoints) -> Evaluation:
    spec, folds = ModelSpec.of(options), options.folds
    terms = plan_terms(selection, spec).columns
    shown = Shown.of(selection, (name for name in terms if name not in ROLES))
    dataset, plans = plan_fit(selection, spec, options.guards, shown.columns())
    ties = {name: seen for plan in plans for name, seen in plan.ties.items()}
    sample = EvaluationSet(dataset, shown, plain_bounds(dataset.measures, ties))
    validation = CrossValidation(sample, folds, options.seed, Workers.of(options), kept)
    (result,) = validation.run([plans])
    if result.error:
        raise InputError(result.error)
    if np.isnan(result.scored.z).all():
        raise InputError(
            f"No measure could be fitted in every fold: {failures_in_words(result.status)}."
        )
    # Across folds the fits' errors cancel; a site that is left out keeps its own.
    by_site = str(folds).lower() == SITE
    inflation = shared_error(sample, result.standard_error, len(sample)) if by_site else np.ones(1)
    how = "leaving out one site at a time" if by_site else f"in {folds}-fold cross-validation"
    located, show = partial(_refitted, dataset, plans), as_list(options.show)
    return Evaluation(sample, result, validation.baseline(), inflation, how, located, show)


def _refitted(dataset: Dataset, plans: Sequence[FitPlan], names: Sequence[str]) -> list[Cells]:
    # ComBat pools the measures. Otherwise only those that are drawn need a fit.
    drawn = ((plan, tuple(name for name in names if name in plan.measures)) for plan in plans)
    plans = [p if p.steps.harmonize else replace(p, measures=some) for p, some in drawn if some]
    return held_out_cells(fit_rows(dataset, plans), plans, dataset)


def on_new_controls(submodels: Sequence[Submodel], table: Table, options: Evaluate) -> Evaluation:
    given = [name for name, value in vars(ModelSpec.of(options)).items() if value]
    if extra := [name for name in given if name != "measures"]:
        raise InputError(f"A saved model is judged as it is, so it takes no {listing(extra)}.")
    selection = select_for(submodels, table, options, options.where)
    names = {name for each in submodels for name in each.variables.keys() - each.assumed.keys()}
    shown = Shown.of(selection, sorted(names - {*ROLES}))
    selection.refuse_patients([column.header for column in shown.covariates])
    located = cells_of(submodels, selection, options, options.measures, shown.columns())
    located = in_table_order(located, submodels)
    ties = {
        name: (bounds.low[k], bounds.high[k], bounds.step[k])
        for cells in located
        if (bounds := cells.submodel.bounds) is not None
        for name, k in zip(cells.names, cells.measures, strict=True)
    }
    dataset = located[0].dataset
    sample = EvaluationSet(dataset, shown, plain_bounds(dataset.measures, ties))
    outcome = outcome_of(located, Workers.of(options), seed=abs(options.seed))
    if np.isnan(outcome.scored.z).all():
        raise InputError("The model could score none of these people, for the reasons above.")
    centre, spread = side_by_side(located, (c.submodel.typical[c.measures].T for c in located))
    baseline = normal_log_density(sample.values, centre, spread, sample.bounds)
    people = max(s.people for s in submodels)
    inflation = shared_error(sample, outcome.standard_error, people or 10**9)
    how, show = "scored by a saved model", as_list(options.show)
    return Evaluation(
        sample, outcome, baseline, inflation, how, partial(_same, located), show, located
    )


def _same(located: Sequence[Cells], names: Sequence[str]) -> Sequence[Cells]:
    return located
