"""Do z-scores tell a diagnosis or symptoms better than raw values? After Ge et al.'s section S6."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial, reduce
from itertools import islice

import numpy as np
import pandas as pd

from centile.analysis import labelled
from centile.analysis.clinical.score_set import ScoreSet, read_scores
from centile.analysis.clinical.statistics import site_imbalance
from centile.arrays import Array, column_means
from centile.errors import InputError, counted
from centile.io.reading import as_sources
from centile.options import Predict, as_list
from centile.parallel import Workers, slices

COST = 1.0
TOLERANCE, MAX_STEPS, STEPS_A_CHECK = 1e-3, 20_000, 10
RELAXATION = 1.7
RAW = "raw values"
MIN_IN_A_FOLD = 2
MAX_RUNS, MAX_PEOPLE = 100_000, 20_000
SETS_AT_ONCE, REPEATS_AT_ONCE = 250, 10
FALSE_POSITIVES = np.linspace(0, 1, 101)


class Fold:
    """Features scaled by the training rows alone, along those rows' principal axes."""

    def __init__(self, features: Array, training: Array, test: Array) -> None:
        deviations = features - column_means(features[training])
        sd = np.sqrt(column_means(deviations[training] ** 2))
        scaled = np.nan_to_num(deviations / np.where(sd > 0, sd, np.inf))
        x = scaled[training]
        wide = x.shape[1] > len(x)
        variances, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
        kept = np.flatnonzero(variances > 1e-9 * max(variances[-1], 1))[::-1]
        self.variances, vectors = variances[kept], vectors[:, kept]
        axes = x.T @ vectors / np.sqrt(self.variances) if wide else vectors
        self.training, self.test = x @ axes, scaled[test] @ axes

    def ridge(self, targets: Array, components: int, penalty: float = 1.0) -> Array:
        """Predictions for the test rows, from (training rows, sets) of targets."""
        mean, shrunk = targets.mean(axis=0), self.variances[:components, None] + penalty
        weights = self.training[:, :components].T @ targets / shrunk
        return mean + self.test[:, :components] @ weights

    def svc(self, signs: Array) -> Array:
        """Decision values for the test rows, up to a constant, from labels of -1 and 1.

        This solves libsvm's dual by ADMM: each step is one product that all the sets share.
        """
        rows, sets = signs.shape
        # The fewer the features, the more weights end at their bounds, which longer steps suit.
        rate = 3 + 22 * (len(self.variances) / rows) ** 1.5
        # Single precision is twice as fast, and far finer than the tolerance.
        x, signs = self.training.astype(np.float32), signs.astype(np.float32)
        shrunk = x / (self.variances + rate).astype(np.float32)
        # The classes weigh the same in all. Otherwise, with few patients, the best line is none.
        bounds = COST * signs / (1 + signs * signs.mean(axis=0))
        low, high = np.minimum(bounds, 0), np.maximum(bounds, 0)
        weights, pull = np.zeros((self.training.shape[1], sets)), signs / rate
        moving: Array = np.arange(sets)
        state: Array = np.zeros_like(signs)
        for _ in range(MAX_STEPS // STEPS_A_CHECK):
            for _ in range(STEPS_A_CHECK):
                inside = np.minimum(np.maximum(state, low), high)
                free = 2 * inside - state + pull
                # The features are centred, so taking out the mean keeps the weights' sum at zero.
                free -= x @ (shrunk.T @ free) + free.sum(axis=0) / rows
                step = free - inside
                state += RELAXATION * step
            weights[:, moving] = self.training.T @ free
            going = max(rate, 10) * np.abs(step).max(axis=0) > TOLERANCE
            if not going.any():
                break
            if not going.all():
                moving, state, pull, low, high = (
                    part[..., going] for part in (moving, state, pull, low, high)
                )
        return self.test @ weights


def auc(decisions: Array, signs: Array) -> Array:
    """For each column, the chance that a case scores above a control."""
    from scipy.stats import rankdata

    cases = np.count_nonzero(signs > 0, axis=0)
    ranks = np.sum(rankdata(decisions, axis=0), axis=0, where=signs > 0)
    return (ranks - cases * (cases + 1) / 2) / (cases * (len(signs) - cases))


@dataclass(frozen=True)
class Task:
    name: str
    rows: Array
    target: Array
    """-1 and 1 for a diagnosis."""
    metric: str

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """Balanced in the diagnosis."""
        order = rng.permutation(len(self.rows))
        if self.metric == "auc":
            order = order[np.argsort(self.target[order], kind="stable")]
        return np.argsort(order) % count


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

    def scores(
        self, task: Task, features: Array, fold: Array, targets: Array
    ) -> tuple[Array, Array]:
        """The metric for each column of targets, as a mean over folds; and the first one's ROC."""
        results, roc = np.zeros(targets.shape[1]), np.zeros(len(FALSE_POSITIVES))
        for k in range(self.folds):
            split, truth = Fold(features, fold != k, fold == k), targets[fold == k]
            if task.metric == "mae":
                predicted = split.ridge(targets[fold != k], self.components)
                results += np.abs(predicted - truth).mean(axis=0)
                continue
            decisions = split.svc(targets[fold != k])
            results += auc(decisions, truth)
            cases, controls = (decisions[truth[:, 0] == sign, 0] for sign in (1, -1))
            cuts = np.append(np.sort(controls)[::-1], -np.inf)
            allowed = (FALSE_POSITIVES * len(controls)).astype(int)
            roc += np.mean(cases[:, None] > cuts[allowed], axis=0)
        return results / self.folds, roc / self.folds

    def repeated(self, task: Task, features: Array, runs: slice) -> tuple[Array, Array]:
        rngs = (np.random.default_rng([self.seed, 0, k]) for k in range(runs.start, runs.stop))
        folds = (task.folds(self.folds, rng) for rng in rngs)
        done = [self.scores(task, features, fold, task.target[:, None]) for fold in folds]
        return np.concatenate([run[0] for run in done]), np.array([run[1] for run in done])

    def permuted(self, task: Task, features: Array, runs: slice) -> tuple[Array, Array]:
        """Targets are shuffled within folds, which keeps the folds balanced."""
        rng = np.random.default_rng([self.seed, 1, runs.start])
        fold = task.folds(self.folds, rng)
        targets = np.tile(task.target[:, None], runs.stop - runs.start)
        for k in range(self.folds):
            targets[fold == k] = rng.permuted(targets[fold == k], axis=0)
        return self.scores(task, features, fold, targets)[0], np.zeros((0, len(FALSE_POSITIVES)))


class Prediction:
    """Print it for the results."""

    def __init__(
        self,
        tasks: Sequence[Task],
        features: Mapping[str, Array],
        protocol: Resampling,
        workers: Workers,
        warnings: list[str],
    ) -> None:
        self.warnings, self.protocol = warnings, protocol
        parts = [(protocol.repeated, runs) for runs in slices(protocol.repeats, REPEATS_AT_ONCE)]
        parts += [(protocol.permuted, runs) for runs in slices(protocol.permutations, SETS_AT_ONCE)]
        cases = [(task, x[task.rows]) for task in tasks for x in features.values()]
        jobs = [partial(run, *case, some) for case in cases for run, some in parts]
        done = iter(workers.map(lambda job: job(), jobs, "Predicting", long=True))
        rows, curves, runs = [], [], []
        for task in tasks:
            pieces = {name: zip(*islice(done, len(parts)), strict=True) for name in features}
            found = {name: list(map(np.concatenate, each)) for name, each in pieces.items()}
            raw = found[RAW][0] if RAW in found else None
            for name, (values, roc) in found.items():
                labels = {"target": task.name, "features": name, "metric": task.metric}
                against = None if name == RAW else raw
                rows.append(labels | _summary(task, values, against, protocol.repeats))
                permuted = np.arange(len(values)) >= protocol.repeats
                runs.append((labels, pd.DataFrame({"permuted": permuted, "value": values})))
                if task.metric == "auc":
                    curve = {"false_positives": FALSE_POSITIVES, "sensitivity": roc.mean(axis=0)}
                    curves.append((labels, pd.DataFrame(curve)))
        self.results, self.roc, self.runs = pd.DataFrame(rows), labelled(curves), labelled(runs)

    def __repr__(self) -> str:
        return self.results.round(3).to_string(index=False, na_rep="")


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
    return float((1 + np.sum(null >= found)) / (1 + len(null))) if len(null) else np.nan


def run_prediction(options: Predict) -> Prediction:
    protocol = Resampling(*(getattr(options, field.name) for field in fields(Resampling)))
    control, folds, symptoms = options.control, options.folds, as_list(options.symptoms)
    given = options.scores
    named = dict(given) if isinstance(given, Mapping) else {"z-scores": given}
    if twice := named.keys() & (options.versus or {}).keys():
        raise InputError(f"Each method's scores need their own name, and two are '{min(twice)}'.")
    sets: dict[str, ScoreSet] = {}
    for name, data in {**named, **(options.versus or {})}.items():
        wanted = None if sets else dict.fromkeys(symptoms, "named as symptoms")
        sets[name] = read_scores(
            as_sources(data), options.measures, options.where, options.group, wanted
        )
    scans = [scores.scans() for scores in sets.values()]
    shared = reduce(pd.Index.intersection, scans)
    people, tasks, warnings = next(iter(sets.values())), [], []
    people = people.take(np.flatnonzero(scans[0].isin(shared)))
    if not 0 < len(people.z) <= MAX_PEOPLE:
        raise InputError(
            f"Prediction takes 1 to {MAX_PEOPLE:,} people with scores, not {len(people.z):,}."
        )
    patients = np.ones(len(people.z), dtype=bool)
    if control is not None:
        people, groups = people.grouped(control, options.labels)
        patients, warnings = groups.codes > 0, site_imbalance(people.sites, groups)[1]
        for k, name in enumerate(groups.names[1:], start=1):
            rows = np.flatnonzero(np.isin(groups.codes, [0, k]))
            target = np.where(groups.codes[rows], 1.0, -1.0)
            tasks.append(Task(f"{name} against {groups.names[0]}", rows, target, "auc"))
    for header, values in (people.numbers(name, "symptom") for name in symptoms):
        rows = np.flatnonzero(patients & ~np.isnan(values))
        tasks.append(Task(header, rows, values[rows], "mae"))
    if not tasks:
        raise InputError("Name the controls with --control, or columns to predict with --symptoms.")
    for task in tasks:
        classes = np.unique(task.target, return_counts=True)[1]
        fewest = classes.min() if task.metric == "auc" else len(task.rows)
        if fewest < MIN_IN_A_FOLD * folds:
            raise InputError(
                f"'{task.name}' has only {counted(fewest, 'person', 'people')}, and {folds} folds"
                f" need {MIN_IN_A_FOLD * folds}."
            )
    kept = people.scans()
    features = {
        name: scores.z[theirs.get_indexer(kept)]
        for (name, scores), theirs in zip(sets.items(), scans, strict=True)
    }
    if np.isfinite(raw := people.dataset.block()).any():
        features[RAW] = np.where(np.isnan(people.z), np.nan, raw)
    return Prediction(tasks, features, protocol, Workers.of(options), warnings)
