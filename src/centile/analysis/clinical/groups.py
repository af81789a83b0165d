"""How groups' scores differ from the controls', as in Young et al."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.analysis import labelled
from centile.analysis.clinical.ancova import ancova
from centile.analysis.clinical.comparison import CONTROLS, OK, REASONS, Comparison
from centile.analysis.clinical.overlap import any_within, by_lobe, shared
from centile.analysis.clinical.score_set import ScoreSet
from centile.analysis.clinical.statistics import (
    KINDS,
    Columns,
    benjamini_hochberg,
    despite_ties,
    site_imbalance,
    with_q,
)
from centile.analysis.clinical.whole_person import can_relate, chance_of_any, overall_centiles
from centile.analysis.ties import ZRange
from centile.arrays import Array, column_means, correlation
from centile.data.cells import Labels
from centile.data.sides import side_pairs
from centile.errors import counted, listing
from centile.model.scoring import threshold_z
from centile.notes import warn
from centile.options import Threshold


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
        self.members = {name: groups.codes == k for k, name in enumerate(groups.names)}
        self.z = scores.ends.mean()
        # A tied value that stays as it was has a change of exactly zero, and no range.
        self.tied = scores.tied | (np.mean(self.z == 0, axis=0) > 0.05)
        self.comparisons = {
            name: Comparison.of_group(scores, groups, k) for k, name in enumerate(groups.names) if k
        }
        self.warnings = site_imbalance(scores.sites, groups)
        self.of_change = scores.score != "z"
        if not self.of_change and not scores.held_out[groups.codes == 0].any():
            self.warnings.append(
                "If these controls trained or adapted the model, they look too normal. Give their "
                "scores from --cv-scores instead."
            )
            warn("analysis", self.warnings[-1])
        self.shifts = self._each(
            {name: own.shifts(self.z, self.tied) for name, own in self.comparisons.items()}
        )
        self._warn_of_blanks()
        extremes = self._for_all(self._extremes)
        self.extremes = self._each(extremes)
        chances = self._chances(extremes[groups.names[0]])
        self.people = self._people(chances)
        self.summary = self._summary(chances)
        lobes, within = by_lobe(scores.measures)
        self.lobes = pd.DataFrame()
        if len(lobes) > 1:
            self.lobes = self._each(
                self._for_all(partial(self._extremes, within=within)), lobes, "lobe"
            )
        self.overlap = self._overlap(within)
        self.sides = self._sides()
        self.correlations = self._correlations(clinical)
        self.ancova = ancova(scores, groups, covariates)

    def _warn_of_blanks(self) -> None:
        blank = self.shifts[self.shifts["status"] != OK]
        for (name, status), rows in blank.groupby(["group", "status"], sort=False):
            self.warnings.append(
                f"The group {name} has no p-value for {counted(len(rows), 'measure')}, because"
                f" {REASONS[str(status)]} ({status})."
            )
            warn("confounded" if "confounded" in str(status) else "analysis", self.warnings[-1])

    def _each(
        self, columns: dict[str, Columns], names: Sequence[str] | None = None, key: str = "measure"
    ) -> pd.DataFrame:
        first = {key: names or self.scores.measures}
        tables = {name: pd.DataFrame(first | with_q(tests)) for name, tests in columns.items()}
        return labelled([({"group": name}, table) for name, table in tables.items()])

    def _for_all(self, test: Callable[[str, ZRange], Columns]) -> dict[str, Columns]:
        return {name: despite_ties(partial(test, name), self.scores.ends) for name in self.members}

    def _test(self, name: str, test: Callable[[Comparison, Array], Columns], y: Array) -> Columns:
        if name in self.comparisons:
            return test(self.comparisons[name], y)
        blank = dict.fromkeys(("effect", "low", "high", "p"), np.full(y.shape[1], np.nan))
        return blank | {"status": np.full(y.shape[1], CONTROLS)}

    def _marks(self, z: ZRange) -> dict[str, Array]:
        """1 where a score is extreme, 0 where it is not, and NaN where there is none."""
        marks = (np.where(np.isnan(z.low), np.nan, own) for own in z.beyond(*self.limits))
        return dict(zip(KINDS, marks, strict=True))

    def _chances(self, of_controls: Columns) -> Array:
        """(kinds, measures). Ties keep some people within the limits, as the controls show."""
        nominal = ndtr([[self.limits[0]], [-self.limits[1]]])
        found = np.array([of_controls[f"percent_{kind}"] for kind in KINDS]) / 100
        return np.where(self.tied, np.fmin(found, nominal), nominal)

    def _extremes(self, name: str, z: ZRange, within: Array | None = None) -> Columns:
        columns: Columns = {}
        for kind, marks in self._marks(z).items():
            marks = marks if within is None else any_within(marks, within)
            own, found = marks[self.members[name]], self._test(name, Comparison.test_marks, marks)
            columns |= {"n": np.isfinite(own).sum(axis=0), kind: np.sum(own == 1, axis=0)}
            columns |= {f"percent_{kind}": 100 * column_means(own), f"p_{kind}": found["p"]}
        return columns | {"status": found["status"]}

    def _overlap(self, within: Array) -> pd.DataFrame:
        tables = []
        for kind, marks in self._marks(self.scores.ends).items():
            levels = {"region": marks} | (
                {"lobe": any_within(marks, within)} if len(self.lobes) else {}
            )
            for level, places in levels.items():
                table = pd.DataFrame([shared(places[rows]) for rows in self.members.values()])
                usual = table.iloc[0].drop("n_with_any").add_prefix("controls_")
                labels = {"group": self.groups.names, "kind": kind, "level": level}
                tables.append((labels, table.assign(**usual, status=self.summary["status"])))
        return labelled(tables)

    def _people(self, chances: Array) -> pd.DataFrame:
        z, healthy = self.scores.ends.inner(), self.groups.codes == 0
        overall, scored = np.full(len(z), np.nan), np.count_nonzero(~np.isnan(z), axis=1)
        if can_relate(z[healthy]):
            overall[healthy], overall[~healthy] = overall_centiles(z[healthy], z[~healthy])
        table = {"id": self.scores.dataset.ids, "group": self.groups.text(), "scored": scored}
        for (kind, marks), chance in zip(
            self._marks(self.scores.ends).items(), chances, strict=True
        ):
            table |= {kind: np.sum(marks == 1, axis=1), f"chance_{kind}": ~np.isnan(z) @ chance}
        return pd.DataFrame(table | {"overall_centile": overall})

    def count_tests(self, name: str, z: ZRange) -> Columns:
        """Of the ranks of the share of each person's scores that are extreme, for each kind."""
        scored = ~np.isnan(z.low)
        common = scored[self.members[name]].any(axis=0) & scored[self.groups.codes == 0].any(axis=0)
        shares = [column_means(marks.T) for marks in self._marks(z[:, common]).values()]
        ranks = pd.DataFrame(shares).rank(axis=1).to_numpy().T
        return self._test(name, Comparison.test_counts, ranks)

    def _summary(self, chances: Array) -> pd.DataFrame:
        z, (low, high) = self.z[self.groups.codes == 0], ndtri(chances)
        chance = chance_of_any(z, low, -high) if can_relate(z) else (np.nan,) * 2
        tests = self._for_all(self.count_tests).values()
        p = np.array([found["p"] for found in tests]).T
        q = benjamini_hochberg(p.ravel()).reshape(p.shape)
        # The least q is Simes's test of whether any group differs.
        p_any = np.array([np.fmin.reduce(benjamini_hochberg(own)) for own in p])
        people = [self.people[self.groups.codes == k] for k in range(len(self.members))]
        table = pd.DataFrame({"group": self.groups.names, "n": list(map(len, people))})
        for k, (kind, expected) in enumerate(zip(KINDS, chance, strict=True)):
            counts = [members[kind].to_numpy() for members in people]
            table[f"percent_any_{kind}"] = [100 * np.mean(count > 0) for count in counts]
            table[f"chance_any_{kind}"] = expected
            table[f"mean_{kind}"] = list(map(np.mean, counts))
            table[f"p_{kind}"], table[f"q_{kind}"] = p[k], q[k]
            table[f"p_{kind}_all_groups"] = p_any[k]
            table[f"q_{kind}_all_groups"] = benjamini_hochberg(p_any)[k]
        table["median_overall_centile"] = [each["overall_centile"].median() for each in people]
        return table.assign(status=[found["status"][0] for found in tests])

    def _sides(self) -> pd.DataFrame:
        if not (found := side_pairs(self.scores.measures)):
            return pd.DataFrame()
        names, *sides = zip(*found, strict=True)
        left, right = (pd.Index(self.scores.measures).get_indexer(side) for side in sides)
        return self._each(self._for_all(partial(self._left_against_right, left, right)), names)

    def _left_against_right(self, left: Array, right: Array, name: str, z: ZRange) -> Columns:
        """Against the controls, since the norms of the two sides each have their own error."""
        rows, mean, tied = self.members[name], z.mean(), self.tied[left] | self.tied[right]
        difference = mean[:, left] - mean[:, right]
        found = self._test(name, partial(Comparison.test, guarded=tied), difference)
        columns = {
            "n": np.isfinite(difference[rows]).sum(axis=0),
            "left_minus_right": column_means(difference[rows]),
            "adjusted_shift": found["effect"],
        } | {key: found[key] for key in ("low", "high", "p")}
        for kind, marks in self._marks(z).items():
            lean = marks[:, left] - marks[:, right]
            columns[f"left_only_{kind}"] = np.sum(lean[rows] > 0, axis=0)
            columns[f"right_only_{kind}"] = np.sum(lean[rows] < 0, axis=0)
            columns[f"p_{kind}"] = self._test(name, Comparison.test_counts, lean)["p"]
        return columns | {"status": found["status"]}

    def _correlations(self, clinical: Sequence[str]) -> pd.DataFrame:
        """Within each group, since across groups they would only repeat the shifts."""
        tables = []
        for header, values in (self.scores.numbers(name, "clinical score") for name in clinical):
            own = {name: np.where(rows, values, np.nan) for name, rows in self.members.items()}
            found = {name: self._correlation(x) for name, x in own.items() if np.isfinite(x).any()}
            if found:
                tables.append(({"score": header}, self._each(found).query("n > 0")))
        return labelled(tables)

    @np.errstate(all="ignore")
    def _correlation(self, x: Array) -> Columns:
        comparison = Comparison(self.scores, x, of_groups=False)
        z, found = self.z[comparison.rows], comparison.test(self.z, self.tied)
        n, r = np.isfinite(z).sum(axis=0), correlation(z, comparison.x[:, None])
        # The slope's interval, as correlations, so that it leaves out zero just when p < 0.05.
        centre = np.arctanh(found["r"])
        low, high = (np.tanh(centre * found[end] / found["effect"]) for end in ("low", "high"))
        columns = {"n": n, "r": np.where(n > 3, r, np.nan), "adjusted_r": found["r"]}
        return columns | {"low": low, "high": high, "p": found["p"], "status": found["status"]}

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
            if shifts["p"].isna().all():
                reason = REASONS[shifts["status"].mode()[0]]
                lines.append(f"{name} cannot be tested against {self.groups.names[0]}: {reason}.")
                continue
            found = shifts[shifts["q"] < 0.05].sort_values("p")
            named = listing(
                f"{name_of(row.measure)} {row.adjusted_shift:+.2f}" for row in found.itertuples()
            )
            lines.append(
                f"{name} differs from {self.groups.names[0]} in {words[2]}{len(found):,} of "
                f"{counted(shifts['p'].count(), 'measure')} at q < 0.05{': ' * bool(named)}{named}."
            )
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.findings())
