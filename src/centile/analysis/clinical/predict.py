"""Do z-scores tell a diagnosis or symptoms better than raw values? After Ge et al.'s section S6."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.analysis import labelled
from centile.analysis.clinical.demographics import (
    Demographics,
    adjusted,
    log_odds,
    overlap_weights,
    separated,
    shuffled,
    unexplained,
)
from centile.analysis.clinical.learners import FALSE_POSITIVES, Fold, auc, roc
from centile.analysis.clinical.score_set import ScoreSet, read_scores
from centile.analysis.clinical.statistics import benjamini_hochberg
from centile.arrays import Array
from centile.errors import InputError, counted
from centile.io.reading import as_sources
from centile.notes import warn
from centile.options import Predict, as_list
from centile.parallel import Workers, slices

RAW, BASELINE = "raw values", "demographics and site"
MIN_IN_A_FOLD, MIN_COMPARABLE = 2, 4
MAX_RUNS, MAX_PEOPLE = 100_000, 20_000
SETS_AT_ONCE, REPEATS_AT_ONCE, SPLITS = 250, 10, 10
COLUMNS = """target features metric n value sd chance p minus_raw p_against_raw q q_against_raw
    status""".split()
REASONS = {
    "confounded_with_site": "the target differs between the sites, and too little within any one",
    "confounded_with_age": "too few of the two groups are of the same ages",
    "confounded_with_sex": "too few of the two groups are of the same sex",
    "confounded": "site, age and sex together all but determine the target",
}


@dataclass(frozen=True)
class Task:
    rows: Array
    target: Array
    """-1 and 1 for a diagnosis. For a symptom, what the design leaves unexplained."""
    metric: str
    sites: Array
    design: Array
    odds: Array
    """The log odds of being a case, given the design; 0 for a symptom."""

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """Balanced in the diagnosis, and in site."""
        classes = self.target * (self.metric == "auc")
        return np.argsort(np.lexsort((rng.random(len(self.rows)), self.sites, classes))) % count


class Question(NamedTuple):
    name: str
    everyone: Task
    """For the baseline, which is free to use site, age and sex."""
    alike: Task | None
    """For the brain measures, which are not. None if the status is one of REASONS."""
    status: str


def _question(
    name: str, rows: Array, target: Array, metric: str, people: Demographics, folds: int
) -> Question:
    cases, people = target > 0, people[rows]
    fewest = int(min(cases.sum(), (~cases).sum())) if metric == "auc" else len(rows)
    if fewest < MIN_IN_A_FOLD * folds:
        raise InputError(
            f"'{name}' has only {counted(fewest, 'person', 'people')}, and {folds} folds"
            f" need {MIN_IN_A_FOLD * folds}."
        )
    everyone = Task(rows, target, metric, people.site, people.design(), np.zeros(len(rows)))
    if metric == "auc":
        kept, status = people.comparable(cases, max(folds, MIN_COMPARABLE))
    else:
        varies = pd.Series(target).groupby(people.site).transform("nunique").to_numpy() > 1
        kept, status = varies, "ok" if varies.sum() >= 2 * folds else "confounded_with_site"
        if not np.ptp(target):
            status = "constant"
    if status != "ok":
        return Question(name, everyone, None, status)
    design, own, odds = people[kept].design(), target[kept], np.zeros(kept.sum())
    if metric == "auc":
        odds = log_odds(design, cases[kept])
        determined = separated(odds)
    else:
        own = unexplained(design, own[:, None])[:, 0]
        determined = bool(own.std() < 1e-6 * target.std()) or len(own) < design.shape[1] + folds
    if determined:
        return Question(name, everyone, None, "confounded")
    return Question(
        name, everyone, Task(rows[kept], own, metric, people.site[kept], design, odds), "ok"
    )


class Runs(NamedTuple):
    values: Array
    roc: Array
    """A row for each repeat."""
    converged: Array
    """One for each fit."""

    @classmethod
    def joined(cls, parts: Sequence[Runs]) -> Runs:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Resampling:
    folds: int
    repeats: int
    permutations: int
    components: int
    seed: int

    def __post_init__(self) -> None:
        runs = 1 <= self.repeats <= MAX_RUNS >= self.permutations >= 0
        if not (runs and self.folds >= 2 and self.components >= 1 and self.seed >= 0):
            raise InputError(
                f"It takes 2 folds or more, 1 to {MAX_RUNS:,} repeats, up to as many permutations, "
                "1 component or more, and a seed of 0 or more."
            )

    def scores(self, task: Task, features: Array | None, fold: Array, targets: Array) -> Runs:
        """The metric for each column of targets, as a mean over folds; and the first one's ROC.

        Without features, it is the baseline's.
        """
        values, sizes, curves, converged = [], [], [], []
        for k in range(self.folds):
            training, test = fold != k, fold == k
            known, truth = targets[training], targets[test]
            x = task.design if features is None else adjusted(features, task.design, training)
            split = Fold(x, training, test)
            if task.metric == "mae":
                # The design is already out of a symptom, so its baseline has nothing to add.
                predicted = split.ridge(known, 0 if features is None else self.components)
                values.append(np.abs(predicted - truth).mean(axis=0))
                sizes.append(np.full(targets.shape[1], len(truth)))
                curves.append(np.zeros(len(FALSE_POSITIVES)))
                continue
            weights = overlap_weights(task.odds, targets)
            if features is None:
                decisions = split.ridge(known, x.shape[1])
            else:
                decisions = split.svc(known, weights[training])
            weights = weights[test]
            values.append(auc(decisions, truth, weights))
            # A fold counts by the weight of its pairs of a case and a control.
            sizes.append(np.sum(weights * (truth > 0), 0) * np.sum(weights * (truth < 0), 0))
            curves.append(roc(decisions[:, 0], truth[:, 0], weights[:, 0]))
            converged.append(split.converged)
        curve = np.average(curves, axis=0, weights=np.array(sizes)[:, 0])
        return Runs(np.average(values, axis=0, weights=sizes), curve[None], np.array(converged))

    def repeated(self, task: Task, features: Array | None, runs: slice) -> Runs:
        rngs = (np.random.default_rng([self.seed, 0, k]) for k in range(runs.start, runs.stop))
        folds = (task.folds(self.folds, rng) for rng in rngs)
        return Runs.joined([self.scores(task, features, f, task.target[:, None]) for f in folds])

    def permuted(self, task: Task, features: Array | None, runs: slice) -> Runs:
        """Targets are shuffled within sites. Diagnoses also stay in their folds, for balance."""
        rng = np.random.default_rng([self.seed, 1, runs.start])
        fold = task.folds(self.folds, rng)
        cells = task.sites * self.folds + fold * (task.metric == "auc")
        targets = shuffled(task.target, cells, task.odds, runs.stop - runs.start, rng)
        if task.metric == "mae":
            # As Freedman and Lane do, the design is taken out again. The baseline stays as it was.
            targets = unexplained(task.design, targets)
            targets *= np.abs(task.target).mean() / np.abs(targets).mean(axis=0)
        found = self.scores(task, features, fold, targets)
        return found._replace(roc=found.roc[:0])

    def jobs(self, task: Task, features: Array | None) -> list[partial[Runs]]:
        """The repeats, and then the permutations, of which a baseline has none."""
        permutations = 0 if features is None else self.permutations
        parts = [(self.repeated, runs) for runs in slices(self.repeats, REPEATS_AT_ONCE)]
        # Each split has a chance MAE of its own, so the shuffles of a symptom need many splits.
        sharing = SETS_AT_ONCE if task.metric == "auc" else max(permutations // SPLITS, 1)
        parts += [
            (self.permuted, runs) for runs in slices(permutations, min(sharing, SETS_AT_ONCE))
        ]
        return [partial(run, task, features, runs) for run, runs in parts]


class Prediction:
    """Print it for the results."""

    def __init__(
        self,
        questions: Sequence[Question],
        features: Mapping[str, Array],
        protocol: Resampling,
        workers: Workers,
        people: Demographics,
    ) -> None:
        self.protocol = protocol
        self.warnings: list[str] = []
        known = {"site": people.site >= 0, "age": people.age > -np.inf, "sex": people.sex >= 0}
        self.allowed_for = [role for role, has in known.items() if has.any()]
        for role in (role for role in known if role not in self.allowed_for):
            self._warn(
                "confounded",
                f"The scores have no {role} column, so a difference in {role} could pass for a "
                "prediction.",
            )
        cases = [_cases(question, features) for question in questions]
        jobs = [{name: protocol.jobs(*case) for name, case in own.items()} for own in cases]
        queue = [job for own in jobs for some in own.values() for job in some]
        done = iter(workers.map(lambda job: job(), queue, "Predicting", long=True))
        rows, curves, runs = [], [], []
        for question, own, planned in zip(questions, cases, jobs, strict=True):
            self._explain(question)
            found = {n: Runs.joined(list(islice(done, len(some)))) for n, some in planned.items()}
            metric, raw = question.everyone.metric, found[RAW].values if RAW in found else None
            for name in dict.fromkeys([*features, *found]):
                labels = {"target": question.name, "features": name, "metric": metric}
                if name not in found:
                    rows.append(labels | {"n": 0, "status": question.status})
                    continue
                values, curve, converged = found[name]
                against = None if name in (RAW, BASELINE) else raw
                status = "baseline" if name == BASELINE else "ok"
                if not converged.all():
                    status = "not_converged"
                    self._warn(
                        "not_fitted",
                        f"The SVC did not converge for '{question.name}' on {name}, so that AUC is"
                        " approximate.",
                    )
                summary = _summary(own[name][0], values, against, protocol.repeats)
                rows.append(labels | summary | {"status": status})
                permuted = np.arange(len(values)) >= protocol.repeats
                runs.append((labels, pd.DataFrame({"permuted": permuted, "value": values})))
                if metric == "auc":
                    points = {"false_positives": FALSE_POSITIVES, "sensitivity": curve.mean(axis=0)}
                    curves.append((labels, pd.DataFrame(points)))
        self.results = pd.DataFrame(rows).reindex(columns=COLUMNS)
        for p, q in (("p", "q"), ("p_against_raw", "q_against_raw")):
            self.results[q] = benjamini_hochberg(self.results[p].to_numpy(float))
        self.roc, self.runs = labelled(curves), labelled(runs)

    def _explain(self, question: Question) -> None:
        name, everyone, alike, status = question
        if alike is None:
            why = REASONS.get(status, "it is the same for everyone")
            self._warn("confounded", f"'{name}' is not tested ({status}): {why}.")
        elif left_out := len(everyone.rows) - len(alike.rows):
            why = "nobody at their site has another value"
            if alike.metric == "auc":
                why = "the other group has nobody of their site, age or sex"
            people = f"{left_out:,} of {len(everyone.rows):,} people"
            self._warn("left_out", f"'{name}' leaves out {people}, as {why}.")

    def _warn(self, kind: str, text: str) -> None:
        self.warnings.append(text)
        warn(kind, text)

    def __repr__(self) -> str:
        return self.results.round(3).to_string(index=False, na_rep="")


def _cases(
    question: Question, features: Mapping[str, Array]
) -> dict[str, tuple[Task, Array | None]]:
    """What is run for a question, by the name of its features."""
    cases: dict[str, tuple[Task, Array | None]] = {}
    if task := question.alike:
        cases |= {name: (task, x[task.rows]) for name, x in features.items()}
    baseline = question.everyone if question.everyone.metric == "auc" else task
    if baseline and baseline.design.shape[1] > 1:
        cases[BASELINE] = baseline, None
    return cases


def _summary(task: Task, values: Array, raw: Array | None, repeats: int) -> dict[str, float]:
    """Both arrays hold the repeats, and then the permutations."""
    sign, (real, null) = 1 if task.metric == "auc" else -1, np.split(values, [repeats])
    gain = p_of_gain = np.nan
    if raw is not None:
        gain = real.mean() - raw[:repeats].mean()
        p_of_gain = _permutation_p(sign * gain, sign * (null - raw[repeats:]))
    return {
        "n": len(task.rows),
        "value": real.mean(),
        "sd": real.std(),
        "chance": np.median(null) if len(null) else np.nan,
        "p": _permutation_p(sign * real.mean(), sign * null),
        "minus_raw": gain,
        "p_against_raw": p_of_gain,
    }


def _permutation_p(found: float, null: Array) -> float:
    # A tie counts, whichever way it was rounded.
    as_good = (null >= found) | np.isclose(null, found, 1e-9, 1e-12)
    return float((1 + as_good.sum()) / (1 + len(null))) if len(null) else np.nan


def run_prediction(options: Predict) -> Prediction:
    protocol = Resampling(*(getattr(options, field.name) for field in fields(Resampling)))
    control, folds, symptoms = options.control, options.folds, as_list(options.symptoms)
    given = options.scores
    named = dict(given) if isinstance(given, Mapping) else {"z-scores": given}
    if twice := named.keys() & (options.versus or {}).keys():
        raise InputError(f"Each method's scores need their own name, and two are '{min(twice)}'.")
    if BASELINE in {*named, *(options.versus or {})}:
        raise InputError(f"'{BASELINE}' names the baseline. Give those scores another name.")
    sets: dict[str, ScoreSet] = {}
    for name, data in {**named, **(options.versus or {})}.items():
        wanted = None if sets else dict.fromkeys(symptoms, "named as symptoms")
        sets[name] = read_scores(
            as_sources(data), options.measures, options.where, options.group, wanted
        )
    scans = [scores.scans() for scores in sets.values()]
    shared = reduce(pd.Index.intersection, scans)
    people, asked = next(iter(sets.values())), []
    people = people.take(np.flatnonzero(scans[0].isin(shared)))
    if not 0 < len(people.z) <= MAX_PEOPLE:
        raise InputError(
            f"Prediction takes 1 to {MAX_PEOPLE:,} people with scores, not {len(people.z):,}."
        )
    patients = np.ones(len(people.z), dtype=bool)
    if control is not None:
        people, groups = people.grouped(control, options.labels)
        patients = groups.codes > 0
        for k, name in enumerate(groups.names[1:], start=1):
            rows = np.flatnonzero(np.isin(groups.codes, [0, k]))
            target = np.where(groups.codes[rows], 1.0, -1.0)
            asked.append((f"{name} against {groups.names[0]}", rows, target, "auc"))
    for header, values in (people.numbers(name, "symptom") for name in symptoms):
        rows = np.flatnonzero(patients & ~np.isnan(values))
        asked.append((header, rows, values[rows], "mae"))
    if not asked:
        raise InputError("Name the controls with --control, or columns to predict with --symptoms.")
    everyone = Demographics.of(people.dataset)
    questions = [_question(*each, everyone, folds) for each in asked]
    kept = people.scans()
    features = {
        name: scores.z[theirs.get_indexer(kept)]
        for (name, scores), theirs in zip(sets.items(), scans, strict=True)
    }
    if np.isfinite(raw := people.dataset.block()).any():
        features[RAW] = np.where(np.isnan(people.z), np.nan, raw)
    return Prediction(questions, features, protocol, Workers.of(options), everyone)
