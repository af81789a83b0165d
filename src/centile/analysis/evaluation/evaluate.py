"""Judge a saved model on new controls, or a specification by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from centile.analysis import labelled
from centile.analysis.evaluation.cross_validation import CrossValidation, normal_log_density
from centile.analysis.evaluation.evaluation_set import EvaluationSet, Shown
from centile.analysis.evaluation.held_out import Outcome, fit_rows, held_out_cells, outcome_of
from centile.analysis.evaluation.metrics import (
    FITS,
    all_metrics,
    calibration,
    shared_error,
    stability,
    subsets,
    verdicts,
)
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
from centile.model.curves import Chart, charts
from centile.model.matching import cells_of, select_for
from centile.model.plan import FitPlan
from centile.model.planning import plan_fit, plan_terms
from centile.model.submodel import Submodel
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
    ) -> None:
        """`located` gives at least these measures' cells, under a model of all the people."""
        self.sample, self.how, self._located = sample, how, located
        scored, everyone = result.scored, np.arange(len(sample))
        gross = np.abs(scored.z) > GROSS_Z
        gross &= gross.sum(axis=0) <= max(1, MAX_GROSS * len(sample))
        self.left_out = sample.cells(gross, "gross_error")
        scored[gross] = None
        self.z = scored.z
        self.metrics, self.by_group = all_metrics(sample, scored, baseline)
        self.metrics["cpu_seconds"] = result.seconds.mean() / len(sample.measures)
        self.metrics["status"] = result.status
        self.metrics = self.metrics.join(verdicts(sample, scored.z, result.status, inflation))
        groups = [({"by": "all", "level": "all"}, everyone), *subsets(sample)]
        self.calibration = labelled([(k, calibration(sample, scored.z[r])) for k, r in groups])
        self.stability = stability(sample, scored)
        found = {name: Headers(sample.measures).find(name) for name in show}
        if unknown := [name for name, measure in found.items() if measure is None]:
            raise InputError(f"show must name measures of the model, not {listing(unknown)}.")
        self.show = list(filter(None, found.values()))

    @property
    def findings(self) -> list[str]:
        table, scores = self.metrics, int(np.count_nonzero(~np.isnan(self.z)))
        low, high = (100 * np.sum(side * self.z > 1.96) / max(scores, 1) for side in (-1, 1))
        return [
            f"{counted(len(table), 'measure')} of {counted(len(self.sample), 'row')}, {self.how}.",
            f"No fault found in {np.sum(table['verdict'] == FITS):,}; "
            f"{table['flagged'].sum():,} misfit.",
            f"{low:.1f}% of scores are under the 2.5th centile, and {high:.1f}% over the 97.5th.",
            f"{counted(len(self.left_out), 'value')} left out as gross errors.",
        ]

    def __repr__(self) -> str:
        faults = self.metrics.sort_values("p").pipe(lambda table: table[table["verdict"] != FITS])
        lines = [f"  {row.measure}: {row.verdict}" for row in faults.head(10).itertuples()]
        more = [f"  and {len(faults) - 10:,} more"] * (len(faults) > 10)
        return "\n".join([*self.findings, *lines, *more])

    def charts(self, names: Sequence[str]) -> list[Chart]:
        located, chosen = self._located(names), []
        for cells in located:
            measures = dict(zip(cells.names, cells.measures, strict=True))
            known = [measures[name] for name in names if name in measures]
            chosen += [(cells.submodel, k) for k in known if cells.submodel.usable[k]]
        with muted():
            return list(charts(chosen, located))


def cross_validated(selection: Selection, options: Evaluate, kept: Checkpoints) -> Evaluation:
    spec, folds = ModelSpec.of(options), options.folds
    terms = plan_terms(selection, spec).columns
    shown = Shown.of(selection, (name for name in terms if name not in ROLES))
    dataset, plans = plan_fit(selection, spec, options.guards, shown.columns())
    sample = EvaluationSet(dataset, shown)
    validation = CrossValidation(sample, folds, options.seed, Workers.of(options), kept)
    (result,) = validation.run([plans])
    if result.error:
        raise InputError(result.error)
    if np.isnan(result.scored.z).all():
        raise InputError(
            f"No measure could be fitted in every fold: {listing(sorted(set(result.status)))}."
        )
    # Across folds the fits' errors cancel; a site that is left out keeps its own.
    by_site = str(folds).lower() == SITE
    inflation = shared_error(sample, result.standard_error, len(sample)) if by_site else np.ones(1)
    how = "leaving out one site at a time" if by_site else f"in {folds}-fold cross-validation"
    located, show = partial(_refitted, dataset, plans), as_list(options.show)
    return Evaluation(sample, result, validation.baseline(), inflation, how, located, show)


def _refitted(dataset: Dataset, plans: Sequence[FitPlan], names: Sequence[str]) -> list[Cells]:
    # ComBat pools the measures. Otherwise only those that are drawn need a fit.
    if len(plans) == 1 and not plans[0].steps.harmonize:
        plans = [replace(plans[0], measures=tuple(names))]
    return held_out_cells(fit_rows(dataset, plans), plans, dataset)


def on_new_controls(submodels: Sequence[Submodel], table: Table, options: Evaluate) -> Evaluation:
    given = [name for name, value in vars(ModelSpec.of(options)).items() if value]
    if extra := [name for name in given if name != "measures"]:
        raise InputError(f"A saved model is judged as it is, so it takes no {listing(extra)}.")
    selection = select_for(submodels, table, options, options.where)
    names = {name for each in submodels for name in each.variables.keys() - each.assumed.keys()}
    shown = Shown.of(selection, sorted(names - {*ROLES}))
    selection.refuse_mixed_diagnoses([column.header for column in shown.covariates])
    located = cells_of(submodels, selection, options, options.measures, shown.columns())
    sample = EvaluationSet(located[0].dataset, shown)
    outcome = outcome_of(located, Workers.of(options))
    if np.isnan(outcome.scored.z).all():
        raise InputError("The model could score none of these people, for the reasons above.")
    typical = np.vstack([cells.submodel.typical[cells.measures] for cells in located])
    baseline = normal_log_density(sample.values, *typical.T)
    people = max(s.people for s in submodels)
    inflation = shared_error(sample, outcome.standard_error, people or 10**9)
    how, show = "scored by a saved model", as_list(options.show)
    return Evaluation(sample, outcome, baseline, inflation, how, partial(_same, located), show)


def _same(located: Sequence[Cells], names: Sequence[str]) -> Sequence[Cells]:
    return located
