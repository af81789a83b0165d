"""How groups' scores differ from the controls', as in Young et al."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.analysis import labelled
from centile.analysis.clinical import statistics
from centile.analysis.clinical.score_set import ScoreSet
from centile.analysis.clinical.statistics import (
    KINDS,
    Columns,
    benjamini_hochberg,
    despite_ties,
    dunnett_p,
    fisher_p,
    kruskal_p,
    site_imbalance,
)
from centile.analysis.clinical.whole_person import can_relate, chance_of_any, overall_centiles
from centile.analysis.ties import ZRange
from centile.arrays import Array
from centile.data.cells import Labels
from centile.data.dataset import Dataset
from centile.data.selection import Column
from centile.data.sides import side_pairs
from centile.data.ties import see
from centile.errors import InputError, counted, listing
from centile.model.cells import whole_match
from centile.model.fitting import fit_plans
from centile.model.harmonizing import prepared_values
from centile.model.planning import plan_on
from centile.model.scoring import threshold_z
from centile.model.ties import needs_auto
from centile.notes import inform, muted, warn
from centile.options import ModelSpec, Threshold
from centile.parallel import Workers
from centile.terms.variables import AGE


class GroupComparison:
    """Print it for the main findings."""

    def __init__(
        self,
        scores: ScoreSet,
        groups: Labels,
        threshold: Threshold,
        clinical: Sequence[str],
        covariates: Sequence[str] | None,
    ) -> None:
        self.scores, self.groups, self.limits = scores, groups, threshold_z(threshold)
        self.members = {name: scores.ends[groups.codes == k] for k, name in enumerate(groups.names)}
        self.tied = scores.tied
        (_, controls), *others = self.members.items()
        factors, self.warnings = site_imbalance(scores.sites, groups)
        self.of_change = scores.score != "z"
        if not self.of_change and not scores.held_out[groups.codes == 0].any():
            self.warnings.append(
                "If these controls trained or adapted the model, they look too normal. Give their "
                "scores from --cv-scores instead."
            )
            warn("analysis", self.warnings[-1])
        cases = zip(others, factors, strict=True)
        shifts = {
            name: statistics.shifts(z.mean(), controls.mean(), factor, self.tied)
            for (name, z), factor in cases
        }
        self.shifts = self._each(
            {n: t | {"q": benjamini_hochberg(t["p"])} for n, t in shifts.items()}
        )
        extremes = {groups.names[0]: self._extremes(controls, controls)}
        extremes |= {name: despite_ties(self._extremes, z, controls) for name, z in others}
        self.extremes = self._each(extremes)
        chances = self._chances(extremes[groups.names[0]])
        self.people = self._people(chances)
        self.summary = self._summary(controls, chances)
        self.sides = self._sides()
        self.correlations = self._correlations(clinical)
        self.ancova = ancova(scores, groups, covariates)

    def _each(
        self, columns: dict[str, Columns], measures: Sequence[str] | None = None
    ) -> pd.DataFrame:
        names = {"measure": measures or self.scores.measures}
        tables = {name: pd.DataFrame(names | tests) for name, tests in columns.items()}
        return labelled([({"group": name}, table) for name, table in tables.items()])

    def _marks(self, z: ZRange) -> dict[str, Array]:
        return dict(zip(KINDS, z.beyond(*self.limits), strict=True))

    def _chances(self, of_controls: Columns) -> Array:
        """(kinds, measures). Ties keep some people within the limits, as the controls show."""
        nominal = ndtr([[self.limits[0]], [-self.limits[1]]])
        found = np.array([of_controls[f"percent_{kind}"] for kind in KINDS]) / 100
        return np.where(self.tied, np.fmin(found, nominal), nominal)

    @np.errstate(all="ignore")
    def _extremes(self, z: ZRange, controls: ZRange) -> Columns:
        n, m = (np.count_nonzero(~np.isnan(scores.low), axis=0) for scores in (z, controls))
        columns = {"n": n}
        for kind, marks in self._marks(z).items():
            count, usual = marks.sum(axis=0), self._marks(controls)[kind].sum(axis=0)
            p = np.full(len(n), np.nan) if z is controls else fisher_p(count, n, usual, m)
            columns |= {kind: count, f"percent_{kind}": 100 * count / n}
            columns |= {f"p_{kind}": p, f"q_{kind}": benjamini_hochberg(p)}
        return columns

    def _people(self, chances: Array) -> pd.DataFrame:
        z, healthy = self.scores.ends.inner(), self.groups.codes == 0
        overall, scored = np.full(len(z), np.nan), np.count_nonzero(~np.isnan(z), axis=1)
        if can_relate(z[healthy]):
            overall[healthy], overall[~healthy] = overall_centiles(z[healthy], z[~healthy])
        table = {"id": self.scores.dataset.ids, "group": self.groups.text(), "scored": scored}
        for (kind, marks), chance in zip(
            self._marks(self.scores.ends).items(), chances, strict=True
        ):
            table |= {kind: marks.sum(axis=1), f"chance_{kind}": ~np.isnan(z) @ chance}
        return pd.DataFrame(table | {"overall_centile": overall})

    def _count_tests(self, *groups: ZRange) -> Columns:
        tests = {}
        for kind in KINDS:
            counts = [self._marks(z)[kind].sum(axis=1) for z in groups]
            each = (kruskal_p(counts[0], count) for count in counts[1:])
            tests[f"p_{kind}"] = np.array([np.nan, *each])
            tests[f"p_{kind}_all_groups"] = np.full(len(groups), kruskal_p(*counts))
        return tests

    def _summary(self, controls: ZRange, chances: Array) -> pd.DataFrame:
        z, (low, high) = controls.mean(), ndtri(chances)
        chance = chance_of_any(z, low, -high) if can_relate(z) else (np.nan,) * 2
        tests = despite_ties(self._count_tests, *self.members.values())
        people = [self.people[self.groups.codes == k] for k in range(len(self.members))]
        table = pd.DataFrame({"group": self.groups.names, "n": list(map(len, people))})
        for kind, expected in zip(KINDS, chance, strict=True):
            counts = [members[kind].to_numpy() for members in people]
            table[f"percent_any_{kind}"] = [100 * np.mean(count > 0) for count in counts]
            table[f"chance_any_{kind}"] = expected
            table[f"mean_{kind}"] = list(map(np.mean, counts))
            table = table.assign(**{name: p for name, p in tests.items() if kind in name})
        table["median_overall_centile"] = [each["overall_centile"].median() for each in people]
        return table

    def _sides(self) -> pd.DataFrame:
        if not (found := side_pairs(self.scores.measures)):
            return pd.DataFrame()
        names, *sides = zip(*found, strict=True)
        left, right = (pd.Index(self.scores.measures).get_indexer(side) for side in sides)
        test = partial(statistics.left_against_right, low=self.limits[0], high=self.limits[1])
        tests = {
            name: despite_ties(test, z[:, left], z[:, right]) for name, z in self.members.items()
        }
        return self._each(tests, names)

    def _correlations(self, clinical: Sequence[str]) -> pd.DataFrame:
        """Within each group, since across groups they would only repeat the shifts."""
        tables = []
        for header, values in (self.scores.numbers(name, "clinical score") for name in clinical):
            found = {
                name: statistics.pearson(z, values[self.groups.codes == k])
                for k, (name, z) in enumerate(self.members.items())
            }
            tables.append(({"score": header}, self._each(found).dropna(subset="r")))
        return labelled(tables)

    def findings(self, name_of: Callable[[str], str] = str) -> list[str]:
        lines, words = [], ("an infranormal region", "a supranormal one", "")
        if self.of_change:
            words = "a region that falls unusually", "one that rises unusually", "the change of "
        for row in self.summary.itertuples():
            chance = f" (chance gives {row.chance_any_infranormal:.0f}%)" * (
                row.chance_any_infranormal > 0
            )
            lines.append(
                f"{row.group} ({counted(row.n, 'person', 'people')}):"
                f" {row.percent_any_infranormal:.0f}% have {words[0]}{chance}, and"
                f" {row.percent_any_supranormal:.0f}% {words[1]}."
            )
        for name, shifts in self.shifts.groupby("group", sort=False):
            found = shifts[shifts["q"] < 0.05].sort_values("p")
            named = listing(
                f"{name_of(row.measure)} {row.shift:+.2f}" for row in found.itertuples()
            )
            lines.append(
                f"{name} differs from {self.groups.names[0]} in {words[2]}{len(found):,} of "
                f"{counted(len(shifts), 'measure')} at q < 0.05{': ' * bool(named)}{named}."
            )
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.findings())


def ancova(scores: ScoreSet, groups: Labels, covariates: Sequence[str] | None) -> pd.DataFrame:
    """The covariates are age, sex and these; by default, head size if the scores carry it."""
    dataset = scores.dataset
    named = [scores.head_size] if covariates is None else map(scores.columns.get, covariates)
    others = list(filter(None, named))
    if AGE not in dataset.roles or np.isnan(dataset.block()).all():
        warn("analysis", "There is no ANCOVA, as the scores have no ages or no values.")
        return pd.DataFrame()
    tied = list(compress(scores.measures, scores.tied))
    healthy = dataset.of_measures(tied).block()[groups.codes == 0].T if tied else []
    if unfit := [n for n, y in zip(tied, healthy, strict=True) if needs_auto(see(y, n))]:
        inform("analysis", f"ANCOVA does not hold with so many ties, and omits {listing(unfit)}.")
        if not (kept := [name for name in scores.measures if name not in unfit]):
            return pd.DataFrame()
        dataset = dataset.of_measures(kept)
    try:
        values = _harmonised(dataset, groups, others)
    except InputError as error:
        warn("analysis", f"There is no ANCOVA, as the values could not be harmonised: {error}")
        return pd.DataFrame()
    columns = [np.ones(len(values))]
    for cells in (dataset.ages, dataset.sex, *(dataset.covariates[column] for column in others)):
        if isinstance(cells, Labels):
            codes = np.where(cells.codes < 0, np.nan, cells.codes)
            columns += [(codes == k) + 0 * codes for k in range(1, len(cells.names))]
        elif cells is not None:
            columns.append((cells - np.nanmean(cells)) / (np.nanstd(cells) or 1))
    indicators = groups.codes[:, None] == np.arange(1, len(groups.names))
    results = np.array([_fit(np.column_stack(columns), indicators, y) for y in values.T])
    tables = []
    for name, found in zip(groups.names[1:], results.transpose(2, 1, 0), strict=True):
        table = pd.DataFrame(dict(zip(("n", "difference", "d", "t", "p"), found, strict=True)))
        table["q"] = benjamini_hochberg(found[-1])
        tables.append(({"group": name, "measure": list(dataset.measures)}, table))
    return labelled(tables)


def _harmonised(dataset: Dataset, groups: Labels, covariates: Sequence[Column]) -> Array:
    """ComBat is learnt on the controls, so a site with none has no harmonised values."""
    if dataset.site is None or len(dataset.site.names) < 2:
        return dataset.block()
    spec = ModelSpec(method="ols", harmonize="combat", covariates=[c.header for c in covariates])
    plan = plan_on(dataset, spec, each_person_once=False)
    controls = dataset.take(np.flatnonzero(groups.codes == 0))
    with muted():
        (submodel,), _ = fit_plans(controls, [plan], Workers())
        return prepared_values(whole_match(submodel, plan.columns), dataset)


@np.errstate(all="ignore")
def _fit(covariates: Array, indicators: Array, y: Array) -> Array:
    """(n, difference, d, t and p; groups)"""
    rows, results = ~np.isnan(y + covariates.sum(axis=1)), np.full((5, indicators.shape[1]), np.nan)
    results[0] = indicators[rows].sum(axis=0)
    there = results[0] > 0
    x = np.hstack([indicators[rows][:, there], covariates[rows]])
    count, df = int(there.sum()), len(x) - np.linalg.matrix_rank(x) if len(x) else 0
    if not count or df < 1 or results[0].sum() == len(x):
        return results
    inverse = np.linalg.pinv(x.T @ x, hermitian=True)
    coefficients = inverse @ (x.T @ y[rows])
    sd = np.sqrt(np.sum((y[rows] - x @ coefficients) ** 2) / df)
    difference, shared = coefficients[:count], inverse[:count, :count]
    t = difference / (sd * np.sqrt(np.diag(shared)))
    if np.isfinite(t).all():
        results[1:, there] = difference, difference / sd, t, dunnett_p(t, shared, df)
    return results
