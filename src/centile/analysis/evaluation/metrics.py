"""How good held-out scores are, for each measure: errors, calibration, stability and a verdict."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtrc, ndtr, ndtri
lazy from scipy.stats import shapiro

from centile.analysis import labelled
from centile.analysis.evaluation.evaluation_set import EvaluationSet
from centile.analysis.evaluation.held_out import Scored
from centile.arrays import Array, centred, column_means, correlation, normalised_variance
from centile.errors import listing
from centile.methods.screening import STATUS_MEANINGS
from centile.model.dependence import dependence, shape_p
from centile.terms.variables import AGE, SITE

MIN_PAIRS = 5
NOMINAL = np.array([1, 2.5, 5, 10, 25, 50, 75, 90, 95, 97.5, 99])
OUTER = np.minimum(NOMINAL, 100 - NOMINAL) <= 5
FALSE_ALARMS = 0.05
"""The chance that any measure of a right model is flagged."""
MIN_SCORES = 20
FITS = "No fault found."
# With enough people every model is wrong, so a fault must be this large too.
LEAST_MEAN, LEAST_SD, LEAST_SKEW, LEAST_KURTOSIS, LEAST_SHARE = 0.1, 0.05, 0.2, 0.4, 0.004


def subsets(sample: EvaluationSet) -> Iterator[tuple[dict[str, str], Array]]:
    """The rows of each site, sex and age bin."""
    for by, (codes, names) in sample.factors.items():
        for code in np.unique(codes[codes >= 0]):
            yield {"by": by, "level": names[code]}, np.flatnonzero(codes == code)


def all_metrics(
    sample: EvaluationSet, scored: Scored, baseline: Array
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of everyone, and by group."""
    groups = labelled([(k, metrics(sample, scored, baseline, r)) for k, r in subsets(sample)])
    return metrics(sample, scored, baseline, np.arange(len(sample))), groups


@np.errstate(all="ignore")
def metrics(sample: EvaluationSet, scored: Scored, baseline: Array, rows: Array) -> pd.DataFrame:
    some, weights = scored[rows], sample.sampling_weights(rows)
    average = partial(column_means, weights=weights)
    z, residual = some.drawn.astype(float), some.residual.astype(float)
    y = centred(np.where(np.isnan(z), np.nan, sample.values[rows]), weights)
    variance, prediction = average(y * y), centred(y - residual, weights)
    squared, (mean, sd, skewness, kurtosis) = average(residual**2), moments(z, weights)
    below, n = counts_below(z, weights)
    # A difference within rounding error of the values is a flat prediction.
    varies = average(prediction**2) > 1e-10 * variance
    correlation = average(y * prediction) / np.sqrt(variance * average(prediction**2))
    table = {
        "measure": sample.measures,
        "n": n,
        "mae": average(np.abs(residual)),
        "rmse": np.sqrt(squared),
        "explained_variance": 1 - average(centred(residual, weights) ** 2) / variance,
        "correlation": np.where(varies, correlation, np.nan),
        "smse": squared / variance,
        "msll": average(baseline[rows] - some.log_density),
        "log_density": average(some.log_density),
        "pinball": average(some.pinball),
        "tail_error": np.abs(100 * below / n - NOMINAL[:, None])[OUTER].mean(axis=0),
        "z_mean": mean,
        "z_sd": sd,
        "z_skewness": skewness,
        "z_kurtosis": kurtosis,
        "shapiro_w": _shapiro_w(z),
    }
    for name, predictor in sample.predictors.items():
        part = predictor.take(rows)
        table[f"r2_{name}"] = dependence(z, part).share()
    return pd.DataFrame(table).replace([np.inf, -np.inf], np.nan)


@np.errstate(all="ignore")
def moments(z: Array, weights: Array | None = None) -> tuple[Array, Array, Array, Array]:
    """The mean, SD, skewness and excess kurtosis."""
    deviations, n = centred(z, weights), np.count_nonzero(~np.isnan(z), axis=0)
    squares = deviations * deviations
    variance = column_means(squares, weights)
    return (
        column_means(z, weights),
        np.sqrt(variance * n / (n - 1)),
        column_means(squares * deviations, weights) / variance**1.5,
        column_means(squares * squares, weights) / variance**2 - 3,
    )


def counts_below(z: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """(centiles, measures), and each measure's number of scores."""
    cuts, n = ndtri(NOMINAL / 100), np.count_nonzero(~np.isnan(z), axis=0)
    if weights is None:
        return np.array([np.count_nonzero(z < cut, axis=0) for cut in cuts]), n
    return np.array([n * column_means((z < cut) + 0 * z, weights) for cut in cuts]), n


@np.errstate(all="ignore")
def calibration(sample: EvaluationSet, z: Array) -> pd.DataFrame:
    """The percent of people under each centile, with its exact binomial interval."""
    below, n = counts_below(z)
    k, n = below.T.ravel(), np.repeat(n, len(NOMINAL))
    table = {
        "measure": pd.Index(sample.measures).repeat(len(NOMINAL)),
        "centile": np.tile(NOMINAL, z.shape[1]),
        "n": n,
        "share": 100 * k / n,
        "low": np.where(k > 0, 100 * betaincinv(k, n - k + 1, 0.025), 0),
        "high": np.where(k < n, 100 * betaincinv(k + 1, n - k, 0.975), 100),
    }
    return pd.DataFrame(table)[n > 0]


def _shapiro_w(z: Array) -> Array:
    # Its warning about large samples is about the p-value.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        columns = (column[~np.isnan(column)] for column in z.T)
        return np.array([shapiro(x).statistic if len(x) > 2 else np.nan for x in columns])


@np.errstate(all="ignore")
def stability(sample: EvaluationSet, scored: Scored) -> pd.DataFrame:
    """Empty if too few people have two visits."""
    earlier, later = sample.dataset.visit_pairs(np.arange(len(sample)))
    first = np.unique(sample.dataset.person[earlier], return_index=True)[1]
    if len(first) < MIN_PAIRS:
        return pd.DataFrame()
    pair = np.array([earlier[first], later[first]])
    both = ~np.isnan(scored.z[pair]).any(axis=0)
    z, error = (np.where(both, part[pair], np.nan) for part in (scored.z, scored.residual))
    table = {
        "measure": sample.measures,
        "people": both.sum(axis=0),
        "z_correlation": correlation(*z),
        "z_icc": _agreement(*z),
        "z_change_mean": column_means(z[1] - z[0]),
        "z_change_rms": np.sqrt(column_means((z[1] - z[0]) ** 2)),
        "error_correlation": correlation(*error),
    }
    for visit, errors in enumerate(error, start=1):
        table[f"mae_{visit}"] = column_means(np.abs(errors))
        table[f"rmse_{visit}"] = np.sqrt(column_means(errors**2))
    return pd.DataFrame(table)


def _agreement(a: Array, b: Array) -> Array:
    """ICC(2,1), which a shift between visits lowers."""
    n = np.count_nonzero(~np.isnan(a), axis=0)
    people, noise = (column_means(centred(x) ** 2) * n / (n - 1) / 2 for x in (a + b, a - b))
    visits = n * column_means(a - b) ** 2 / 2
    return (people - noise) / (people + noise + 2 * (visits - noise) / n)


@np.errstate(all="ignore")
def verdicts(sample: EvaluationSet, z: Array, status: Array, inflation: Array) -> pd.DataFrame:
    """`inflation` multiplies each statistic's variance, for error that the scores share."""
    z = np.where(sample.independent[:, None], z.astype(float), np.nan)
    n = np.count_nonzero(~np.isnan(z), axis=0)
    mean, sd, skewness, kurtosis = moments(z)
    enough = (n >= MIN_SCORES) & (sd > 0)
    shapes = shape_p(z, inflation)

    def chance(statistic: Array) -> Array:
        return chdtrc(1, statistic**2 / inflation)

    def words(size: Array, template: str, under: str, over: str, middle: float = 0) -> list[str]:
        return [template.format(over if x > middle else under, x) for x in size]

    skews = words(skewness, "z is skewed {} ({:.2f})", "left", "right")
    tails = words(kurtosis, "the tails of z are {} (kurtosis {:.2f})", "light", "heavy")
    means = words(mean, "z runs {} (mean {:.2f})", "low", "high")
    widths = words(sd, "z is too {} (SD {:.2f})", "narrow", "wide", 1)
    tests = [
        (chance(mean / sd * np.sqrt(n)), np.abs(mean) > LEAST_MEAN, means),
        (chance(normalised_variance(sd**2, n)), np.abs(sd - 1) > LEAST_SD, widths),
        (shapes[0], np.abs(skewness) > LEAST_SKEW, skews),
        (shapes[1], np.abs(kurtosis) > LEAST_KURTOSIS, tails),
    ]
    # The size of z, made normal, shows a spread that varies.
    size = np.clip(ndtri(2 * ndtr(np.abs(z - mean) / sd) - 1), -4, 4)
    for name, predictor in sample.predictors.items():
        if (
            (icv := sample.shown.head_size)
            and name == icv.header
            and icv not in sample.shown.covariates
        ):
            continue
        for subject, values in [("z", z), ("the spread of z", size)][: 1 + (name in (AGE, SITE))]:
            found = dependence(values, predictor)
            text = [
                f"{subject} varies with {name} ({x:.1%} of its variance)" for x in found.share()
            ]
            tests.append((found.p(inflation), found.share() > LEAST_SHARE, text))

    p = np.where(enough, [test[0] for test in tests], np.nan)
    p = np.minimum(p * np.count_nonzero(~np.isnan(p)), 1)
    faults = (p < FALSE_ALARMS) & np.array([test[1] for test in tests])
    sentences = []
    for k in range(len(n)):
        found_faults = "; ".join(tests[j][2][k] for j in np.argsort(p[:, k]) if faults[j, k])
        if status[k] != "ok":
            sentences.append(f"Not fitted ({status[k]}).")
        elif not enough[k]:
            sentences.append(f"Too few scores to judge ({n[k]}).")
        else:
            sentences.append(f"Misfit: {found_faults}." if found_faults else FITS)
    flagged = faults.any(axis=0) & (status == "ok")
    return pd.DataFrame({"flagged": flagged, "p": np.fmin.reduce(p), "verdict": sentences})


def failures_in_words(status: Array) -> str:
    reasons = {name: f" ({why})" for name, why in STATUS_MEANINGS.items()}
    return listing(f"{name}{reasons.get(name, '')}" for name in sorted(set(status)))


def shared_error(sample: EvaluationSet, standard_error: Array, trained_on: int) -> Array:
    """The inflation for people who were all scored by one fit, and so share its error."""
    site = sample.factors.get(SITE)
    sizes = np.bincount(site.codes + 1) if site else np.array([len(sample)])
    return 1 + np.maximum(len(sample) / trained_on, sizes @ sizes / len(sample) * standard_error**2)
