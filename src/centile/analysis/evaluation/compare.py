"""Compare methods, covariate sets and ways of handling site, on identical folds."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, compress

import numpy as np
import pandas as pd

from centile.analysis import labelled
from centile.analysis.evaluation.candidates import GLOBAL, Candidate, candidates
from centile.analysis.evaluation.cross_validation import CrossValidation, screen
from centile.analysis.evaluation.evaluation_set import EvaluationSet, Shown
from centile.analysis.evaluation.held_out import Outcome, Plans, Scored
from centile.analysis.evaluation.metrics import (
    all_metrics,
    calibration,
    failures_in_words,
    stability,
)
from centile.analysis.evaluation.sensitivity import (
    age_bin_fits,
    learning_curves,
    levelling_off,
    usable_sizes,
    without_diverged,
)
from centile.analysis.ties import plain_bounds
from centile.arrays import Array, centred, column_means, number_list
from centile.checkpoints import Checkpoints
from centile.data.checks import vet_reference
from centile.data.dataset import make_dataset
from centile.data.measures import select_measures
from centile.data.selection import Selection
from centile.data.ties import Seen
from centile.distributions.base import INTERVAL_Z
from centile.errors import InputError, counted, listing, one_of
from centile.model.planning import RECIPES, shaped, with_sides, without_globals
from centile.model.ties import find_ties, with_ties
from centile.notes import muted, warn
from centile.options import Compare, ModelSpec, as_list
from centile.parallel import Workers
from centile.terms.groups import Groups

SHOWN = ("log_density", "msll", "tail_error", "explained_variance", "z_skewness", "z_kurtosis")
CRITERIA = ("density-and-tails", "log-density", "mae")
TAIL_COST = 0.01
"""In log density, for each point by which the outer centiles miss."""


class Comparison:
    """Print it for the ranking. `metrics` has a row for each model and measure."""

    def __init__(
        self,
        validation: CrossValidation,
        models: Sequence[Candidate],
        results: Sequence[Outcome],
        gross: Array,
        left_out: pd.DataFrame,
        rank_by: str,
    ) -> None:
        sample, baseline = validation.sample, validation.baseline()
        self.sample, self.left_out, self.rank_by = sample, left_out, rank_by
        self.learning = self.age_bins = pd.DataFrame()
        self.refusals = {
            m.name: result.error for m, result in zip(models, results, strict=True) if result.error
        }
        fitted = np.array([result.status == "ok" for result in results])
        possible = ~np.isnan(sample.values) & fitted.any(axis=0)
        common = possible & ~gross
        for result, ok in zip(results, fitted, strict=True):
            common &= ~np.isnan(result.scored.z) | ~ok
        for result, ok in zip(results, fitted, strict=True):
            result.scored[~(common & ok)] = None
        self.share_ranked = common.sum() / possible.sum()

        measure = partial(all_metrics, sample, baseline=baseline)
        done = validation.workers.map(measure, [each.scored for each in results], "Measuring", True)
        tables, by_group = zip(*done, strict=True)
        # Means are over the same measures for all, and every failure ranks behind none.
        shared = np.ravel(fitted[fitted.any(axis=1)].all(axis=0))
        # A method that is not meant for a measure has not failed on it.
        declined = np.array([result.status == "needs_auto" for result in results])
        self.unranked = list(compress(sample.measures, declined.any(axis=0) & ~shared))
        failures = np.count_nonzero(fitted.any(axis=0) & ~fitted & ~declined, axis=1)
        behind = shortfalls(tables, shared, rank_by)
        order = np.lexsort((behind, failures, ~fitted.any(axis=1)))
        best = results[order[0]].scored
        rows = []
        for model, result, table, gap, failed in zip(
            models, results, tables, behind, failures, strict=True
        ):
            differences = paired_differences(sample, result.scored, best, shared)
            table[list(differences)] = differences[:-1]
            table["cpu_seconds"] = result.seconds.mean() / len(sample.measures)
            table["status"] = np.where(
                np.isin(result.status, ["ok", "needs_auto"]),
                result.status,
                np.char.add("failed: ", result.status),
            )
            rows.append(
                model.labels
                | {"failed": failed, "shortfall": gap}
                | dict(table.loc[shared, list(SHOWN)].mean())
                | dict(differences.iloc[-1].rename(lambda name: name.replace("mae", "mae_percent")))
            )
        unsuited = np.ravel(declined.any(axis=1) & ~fitted.any(axis=1))
        self.unsuited = [model.name for model in compress(models, unsuited)]
        ranks = enumerate(order[~unsuited[order]], start=1)
        self.ranking = pd.DataFrame([{"rank": rank} | rows[k] for rank, k in ranks])

        def each(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
            return labelled([(m.labels, part) for m, part in zip(models, parts, strict=True)])

        self.metrics, self.by_group = each(tables), each(by_group)
        self.calibration = each([calibration(sample, result.scored.drawn) for result in results])
        self.stability = each([stability(sample, result.scored) for result in results])
        self.times = each([_times(result.seconds, len(sample.measures)) for result in results])

    def ranked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without the measures that only some models take, which would tilt any summary."""
        return table[~table["measure"].isin(self.unranked)] if len(table) else table

    @property
    def levels(self) -> pd.DataFrame:
        """The sizes at which the ranking's learning curves level off, as they are shown."""
        sizes = self.ranking.filter(like="levels_off")
        return sizes.map(lambda size: "not reached" if np.isnan(size) else f"{size:,.0f}")

    @property
    def headline(self) -> str:
        unranked = listing([*self.unranked, *self.unsuited])
        return (
            f"{counted(len(self.sample.measures), 'measure')} of "
            f"{counted(len(self.sample), 'row')}, ranked by {self.rank_by.replace('-', ' ')} "
            f"on the {self.share_ranked:.1%} of cells that every ranked model scored."
        ) + f" Not ranked, as only auto can fit tied values: {unranked}." * bool(unranked)

    def __repr__(self) -> str:
        columns = ["rank", "model", "failed", "log_density", "log_density_diff", "tail_error"]
        columns += ["mae_percent_diff"]
        failures = (f"{name} failed: {why}" for name, why in self.refusals.items())
        table = self.ranking[columns].round(4).join(self.levels).to_string(index=False)
        return "\n".join([self.headline, table, *failures])


def _times(seconds: Array, measures: int) -> pd.DataFrame:
    mean, sd = seconds.mean(), seconds.std(ddof=len(seconds) > 1)
    return pd.DataFrame(
        [{"mean_seconds": mean, "sd_seconds": sd, "ms_a_measure": 1e3 * mean / measures}]
    )


def _planned(
    selection: Selection, spec: ModelSpec, models: Sequence[Candidate]
) -> tuple[EvaluationSet, dict[str, Plans], dict[str, Seen]]:
    named = [shaped(name)[0] for name in as_list(spec.covariates)]
    named += [name for model in models for name in model.columns]
    named += [spec.icv or "ICV"] if spec.head_size else []
    shown = Shown.of(selection, (n for n in dict.fromkeys(named) if n != GLOBAL))
    headers = [column.header for column in shown.covariates]
    selection.refuse_patients(headers)
    selection, spec = with_sides(selection, spec, headers)
    measures = select_measures(selection.table, spec.measures, {*selection.taken, *headers})[0]
    if GLOBAL in named or any(model.method in RECIPES for model in models):
        measures = without_globals(measures)
    if not measures:
        raise InputError("The table has no numeric column to fit.")
    plans = {model.name: model.plans(selection, spec, measures) for model in models}
    usable = chain(*(each for each in plans.values() if not isinstance(each, InputError)))
    columns = [*shown.columns(), *(column for plan in usable for column in plan.columns.values())]
    dataset = make_dataset(selection, measures, columns)
    ties = find_ties(dataset, spec.bounds)
    with muted():
        plans = {
            n: p if isinstance(p, InputError) else with_ties(p, ties) for n, p in plans.items()
        }
    return EvaluationSet(dataset, shown, plain_bounds(measures, ties)), plans, ties


def run_comparison(selection: Selection, options: Compare, kept: Checkpoints) -> Comparison:
    rank_by = one_of("rank_by", options.rank_by.lower().replace("_", "-"), CRITERIA)
    methods = ("auto", "appendix") if options.methods is None else options.methods
    models = candidates(selection.table, methods, options.covariate_sets, options.site_handling)
    sample, plans, ties = _planned(selection, ModelSpec.of(options), models)
    vet_reference(sample.dataset, options.guards)
    validation = CrossValidation(sample, options.folds, options.seed, Workers.of(options), kept)
    sizes = options.sizes
    chosen = [] if sizes is None else usable_sizes(validation, number_list(sizes, "sizes"))
    gross, left_out = screen(validation, ties)
    baseline = validation.baseline()
    results = [without_diverged(r, baseline, ~gross) for r in validation.run(list(plans.values()))]
    if not any((result.status == "ok").any() for result in results):
        why = failures_in_words(results[0].status)
        raise InputError(
            results[0].error or f"No measure could be fitted: {why}. See `centile check`."
        )
    result = Comparison(validation, models, results, gross, left_out, rank_by)
    for row in result.ranking.query("failed > 0").itertuples():
        warn("not_fitted", f"{row.model} failed on {counted(row.failed, 'measure')}.")
    if chosen:
        result.learning = learning_curves(validation, plans, chosen, gross, options.seed)
        result.ranking = result.ranking.join(
            levelling_off(result.ranked(result.learning)), on="model"
        )
    if options.age_bins:
        overall = {name: table.reset_index() for name, table in result.metrics.groupby("model")}
        result.age_bins = age_bin_fits(validation, plans, overall, gross)
    return result


def shortfalls(tables: Sequence[pd.DataFrame], measures: Array, criterion: str) -> Array:
    """How far each model is behind the best, on average over these measures."""
    mae, density, tails = (
        np.array([table[name][measures] for table in tables]).T
        for name in ("mae", "log_density", "tail_error")
    )
    if criterion == "mae":
        loss = 100 * np.log(mae)
    else:
        loss = TAIL_COST * tails * (criterion == "density-and-tails") - density
    mean = column_means(loss)
    return mean - np.fmin.reduce(mean)


@np.errstate(all="ignore")
def paired_differences(
    sample: EvaluationSet, scored: Scored, best: Scored, ranked: Array
) -> pd.DataFrame:
    """For each measure, and last for those ranked, where MAE is in percent of the best's."""
    density = scored.log_density.astype(float) - best.log_density
    error = np.abs(scored.residual.astype(float)) - np.abs(best.residual)
    relative = 100 * error / column_means(np.abs(best.residual) + 0 * error)
    people = Groups(sample.dataset.family, int(sample.dataset.family.max()) + 1)
    table: dict[str, Array] = {}
    weights = sample.dataset.weight
    for name, each, pooled in (("log_density", density, density), ("mae", error, relative)):
        cells = np.column_stack([each, column_means(pooled.T[ranked])])
        mean, n = column_means(cells, weights), np.count_nonzero(~np.isnan(cells), axis=0)
        if weights is not None:
            cells = (cells - mean) * weights[:, None] / column_means(weights[:, None] + 0 * cells)
        # Families are independent; their scans and their measures are not.
        totals = people.sums(np.nan_to_num(centred(cells)))
        reach = INTERVAL_Z * np.sqrt(np.sum(totals**2, axis=0) / (n * (n - 1)))
        table |= {f"{name}_diff": mean, f"{name}_low": mean - reach, f"{name}_high": mean + reach}
    return pd.DataFrame(table)
