"""Learn a course from healthy people's histories, by the likelihood of their changes in pairs.

A missing cell is a zero weight, and each step is a few matrix products over all the measures.
"""

from dataclasses import dataclass, replace

import numpy as np

from centile.arrays import Array, column_quantiles
from centile.model.course import DRIFTS, NOISE, PARTS, SCANNER, WAVES, Clock, Course, Sizes, outer
from centile.model.course_ties import TiedChange
from centile.model.histories import Histories
from centile.terms.groups import Groups

STEPS = 16
LAGS = np.array([1, 2, 3, 5, 9, 17, 33, 65])
"""How many visits apart the pairs are, beside each person's first and last."""
MOST_WEIGHT = 12
"""Nobody counts for more than so many changes."""
GROSS_CHANGE = 8.0
"""In SDs. Such a pair of scans does not widen the norm."""
USUAL_PARTS = np.array([0.7, 0.5, 0.12, 0.3, 0.06, 0.04])
"""Relative sizes, where the controls cannot tell the parts apart.

The scanner's is about that of ON-Harmony's people, who were scanned on six.
"""
PART_SDS = np.array([1.0, 0.7, 2.0, 2.0, 2.5, 3.0])
DRIFT_SDS = np.array([[10.0, 0.2], [0.3, 0.1]])
"""Of the rate and the step, in SDs of a usual change: for all measures, and between them."""
WAVE_SDS = np.array([[0.1], [0.07]])
"""The same of the longest wave, in z."""
BY_AGE = {"power": (1.0, 1.5), "young_noise": (0.0, 0.5), "old_noise": (0.0, 0.5)}
"""The prior mean and SD of each of the clock's numbers."""
MOST_WIDENING = np.array([1, 100, *[9] * len(WAVES)])
LEAST_PULL = 0.1
PRIOR_DF = 4


@dataclass
class Pool:
    """Measures' parameters are Student's t about a common centre, so an odd one stays odd."""

    centre: Array
    centre_covariance: Array
    usual: Array
    """The covariance between measures that is expected before any is seen."""

    def __post_init__(self) -> None:
        self._between, self._weights = self.usual, np.full(1, 0.1)

    def posterior(
        self, information: Array, evidence: Array, agreement: float
    ) -> tuple[Array, Array]:
        """Means and covariances, from log likelihoods of `evidence x - x' information x / 2`.

        The measures' errors correlate at `agreement`. Each call also refines the prior.
        """
        seen = information.any(axis=(1, 2))
        repeats = 1 + max(int(seen.sum()) - 1, 0) * agreement
        unit, prior = np.linalg.inv(self._between), np.linalg.inv(self.centre_covariance)
        precision = unit * self._weights[:, None, None]
        own = np.linalg.inv(information + precision)
        borrowed, alone = own @ precision, np.einsum("mij,mj->mi", own, evidence)
        common = np.linalg.inv(prior + (information @ borrowed).sum(axis=0) / repeats)
        said = np.einsum("mij,mi->j", borrowed, evidence) / repeats
        centre = common @ (prior @ self.centre + said)
        self.found, self.found_covariance = centre, common
        mean, rest = alone + borrowed @ centre, borrowed - np.eye(len(centre))
        squares = own + (mean - centre)[:, :, None] * (mean - centre)[:, None]
        squares += rest @ common @ rest.mT / repeats
        weights = (PRIOR_DF + len(centre)) / (PRIOR_DF + (squares * unit).sum(axis=(1, 2)))
        # What is unknown keeps its old weight, so that it does not pass for a difference.
        total = np.tensordot(weights * seen, squares - own, 1)
        total += np.tensordot(self._weights * seen, own, 1) + PRIOR_DF * self.usual
        self._between, self._weights = total / (seen.sum() + PRIOR_DF), weights
        return mean, own + borrowed @ common @ borrowed.mT


class _Pairs:
    """Of one person's scans. Arrays of cells are (pairs, measures), and 0 where missing."""

    def __init__(self, histories: Histories) -> None:
        person, z, visits = histories.person, histories.z, histories.visits
        first = histories.starts[person]
        left = first + visits[person] - 1 - np.arange(len(person))
        a, k = np.nonzero(left[:, None] >= LAGS)
        whole = histories.starts[~np.isin(visits - 1, LAGS)]
        a, lag = np.append(a, whole), np.append(LAGS[k], left[whole])
        b = a + lag
        self.person, self.successive, self.from_first = person[a], lag == 1, a == first[a]
        self.people = Groups(self.person, len(visits))
        self.start, self.before, self.after = histories.ages[[first[a], a, b]]
        self.moved = histories.sites[a] != histories.sites[b]
        self.present = ~np.isnan(z[a] + z[b])
        # Overlapping pairs share their weight. A slope rests on the longest, which has no like.
        shares = np.where(lag == visits[self.person] - 1, 1, 1 / lag)
        totals = np.minimum(MOST_WEIGHT / np.bincount(self.person, shares), 1)
        self.weight = (totals[self.person] * shares)[:, None] * self.present
        self.others = self.people.sums(self.weight)[self.person] - self.weight
        self.change, self.level = (np.where(self.present, z[b] + s * z[a], 0) for s in (-1, 1))
        self.error = np.nan_to_num(np.abs(histories.error[b] - histories.error[a]) ** 2)
        low, high = histories.low[[a, b]], histories.high[[a, b]]
        self.tied = (low < high).any(axis=0) & self.present
        self.ties = TiedChange(low[:, self.tied], high[:, self.tied]) if self.tied.any() else None

    def usual_variance(self) -> Array:
        """Each measure's robust variance of change."""
        sizes = np.where(self.present, np.abs(self.change), np.nan)
        robust = (column_quantiles(sizes, [0.75])[:, 0] / 1.15) ** 2
        # Most tied values may stay as they were.
        return np.clip(np.nan_to_num(robust, nan=0.2), 1e-8 + 0.2 * self.tied.any(axis=0), 8)

    def dependence(self, scores: Array, expected: Array) -> tuple[float, float]:
        """How far scores vary beyond what independent pairs would, and how measures agree."""
        sums = self.people.sums(scores)
        each = sums / np.sqrt(np.maximum(np.sum(sums**2, axis=0), 1e-300))
        count = np.count_nonzero(each.any(axis=0))
        agreement = (np.sum(each.sum(axis=1) ** 2) - count) / max(count * (count - 1), 1)
        ratios = np.sum(sums**2, axis=0)[expected > 0] / expected[expected > 0]
        excess = np.median(ratios) if len(ratios) else 1
        return float(max(excess, 1)), float(np.clip(agreement, 0, 1))


def learn(histories: Histories, measures: Array, gross: float = GROSS_CHANGE) -> Course:
    pairs = _Pairs(histories)
    scored = pairs.present.any(axis=1) | ~pairs.present.any()
    years = pairs.after - pairs.before
    clock = _clock(np.append(pairs.before[scored], pairs.after[scored]), years, pairs.successive)
    usual, m = pairs.usual_variance(), len(measures)
    typical = float(np.median(usual))
    logs = np.log(usual[:, None] / 2 * USUAL_PARTS)
    spreads = _part_covariance(3, PART_SDS), _part_covariance(0.5, np.full(len(PART_SDS), 0.5))
    part_pool = Pool(np.log(typical / 2 * USUAL_PARTS), *spreads)
    common, own = np.hstack([DRIFT_SDS**2 * typical, (WAVE_SDS / WAVES) ** 2])
    drift_pool = Pool(np.zeros(DRIFTS), np.diag(common), np.diag(own))
    fan_pool = Pool(np.zeros(1), np.array([[1.0]]), np.array([[0.02]]))
    people = np.count_nonzero(pairs.people.counts(pairs.present), axis=0)
    sizes = Sizes(
        people, np.exp(logs), logs, np.zeros((m, DRIFTS)), np.zeros((m, DRIFTS, DRIFTS)), np.ones(m)
    )
    drifts = clock.drifts(pairs.before, pairs.after, pairs.from_first)
    drift_products = outer(drifts, drifts)
    for step in range(STEPS):
        parts = clock.parts(pairs.before, pairs.after, pairs.moved)
        healthy, expected = sizes.change_variance(parts), drifts @ sizes.drift.T
        # What the norm's own error adds to the controls' changes is not healthy change.
        variance = healthy + np.minimum(pairs.error, healthy)
        residual, precision = pairs.change - expected, 1 / variance
        hidden: Array | float = 0.0
        if pairs.ties is not None:
            hidden = np.zeros(residual.shape)
            found = pairs.ties.moments(expected[pairs.tied], variance[pairs.tied])
            residual[pairs.tied], hidden[pairs.tied] = found
        squares = residual**2 * precision
        # At first the gaps and the drift are not allowed for, so less is taken to be gross.
        weight = pairs.weight * (squares < (gross if step > 2 else max(gross, GROSS_CHANGE)) ** 2)
        # As far as someone follows a straight line, all of their pairs say the same.
        total = parts @ sizes.variances.T
        steady = parts[:, -1:] * sizes.variances[:, -1] / total
        weight /= 1 + pairs.others * steady**2
        hidden = hidden * precision
        told = weight * np.maximum(1 - hidden, 0.05)
        pulls, firmness = weight * residual * precision, told * precision

        if step % 4 == 1 or step == 0:
            linear = pairs.dependence(pulls * drifts[:, :1], drift_products[:, 0] @ firmness)
        information = (firmness.T @ drift_products).reshape(m, DRIFTS, DRIFTS)
        evidence = pulls.T @ drifts + np.einsum("mij,mj->mi", information, sizes.drift)
        drift = drift_pool.posterior(information / linear[0], evidence / linear[0], linear[1])
        sizes = replace(sizes, drift=drift[0], drift_covariance=drift[1])
        # A step or a bend is seldom there, but may be large, so their priors are Cauchy's.
        found = (drift_pool.found**2 + np.diag(drift_pool.found_covariance)) / common
        scales = [1, (1 + found[1]) / 2, *[(1 + found[2:].sum()) / (1 + len(WAVES))] * len(WAVES)]
        drift_pool.centre_covariance = np.diag(common * np.minimum(scales, MOST_WIDENING))

        # The drift was fitted to these changes, which leaves them too small by its variance.
        fitted = drift_products @ drift[1].reshape(m, -1).T
        excess = weight * (squares + hidden + np.minimum(fitted * precision, 0.5) - 1)
        if step % 4 == 1 or step == 0:
            quadratic = pairs.dependence(excess, 2 * told.sum(axis=0)) if step > 1 else (1.0, 0.0)
        slope = healthy * precision / total
        curvature, scores = (
            told * slope**2 / (2 * quadratic[0]),
            excess * slope / (2 * quadratic[0]),
        )
        information = (curvature.T @ outer(parts, parts)) * outer(sizes.variances, sizes.variances)
        information = information.reshape(m, len(USUAL_PARTS), -1)
        evidence = scores.T @ parts * sizes.variances + np.einsum("mij,mj->mi", information, logs)
        target, covariance = part_pool.posterior(information, evidence, quadratic[1])
        move = (target - logs) * (1 if step < STEPS // 2 else 0.6)
        logs = np.clip(logs + move / np.maximum(np.abs(move).max(1, keepdims=True), 1), -25, 5)
        sizes = replace(sizes, variances=np.exp(logs), log_covariance=covariance)

        if step % 2 and step < STEPS - 3:
            repeats = 1 + (m - 1) * quadratic[1]
            sizes = replace(
                sizes, pull=_pull(pairs, clock, sizes, pulls, firmness, fan_pool, linear)
            )
            clock = _paced(pairs, clock, sizes, scores / repeats, curvature / repeats)
    return Course(clock, _rounded(years[scored].max(), np.ceil), sizes, measures)


def _part_covariance(common: float, own: Array) -> Array:
    """Of the logs. A change of scanner is measured against the noise of one scan."""
    loadings = np.diag(own)
    loadings[SCANNER, NOISE] = own[NOISE]
    return np.asarray(common**2 + loadings @ loadings.T)


def _pull(
    pairs: _Pairs,
    clock: Clock,
    sizes: Sizes,
    pulls: Array,
    firmness: Array,
    pool: Pool,
    dependence: tuple[float, float],
) -> Array:
    """A change times the sum of the two z has the growth in their variance as its mean."""
    early, late = (
        sizes.wandering(clock.parts(pairs.start, a)) for a in (pairs.before, pairs.after)
    )
    growth = 2 * (late - early) * ~pairs.tied.any(axis=0)
    noise = dependence[0] * np.maximum(np.mean(pairs.level**2, axis=0), 2)
    information = np.sum(firmness * growth**2, axis=0) / noise
    evidence = np.sum(pulls * pairs.level * growth, axis=0) / noise
    fan, _ = pool.posterior(information[:, None, None], evidence[:, None], dependence[1] ** 2)
    return np.clip(1 - fan[:, 0], LEAST_PULL, 1)


def _paced(pairs: _Pairs, clock: Clock, sizes: Sizes, scores: Array, curvature: Array) -> Clock:
    """A Newton step for the numbers that all the measures share."""
    scans, (means, sds) = (pairs.before, pairs.after), np.transpose([*BY_AGE.values()])
    now, parts = np.array([getattr(clock, name) for name in BY_AGE]), clock.parts(*scans)
    nudged = (replace(clock, **{name: getattr(clock, name) + 1e-4}) for name in BY_AGE)
    # The last two allow for the sizes of the parts, which would do some of the same.
    moves = [(each.parts(*scans) - parts) / 1e-4 for each in nudged]
    moves += [parts * (np.arange(PARTS) == NOISE), parts * (np.arange(PARTS) > SCANNER)]
    slopes = np.reshape(np.array(moves) @ sizes.variances.T, (len(moves), -1))
    information = slopes * curvature.ravel() @ slopes.T + np.diag([*sds**-2, 0.1, 0.1])
    gradient = slopes[: len(now)] @ scores.ravel() - (now - means) / sds**2
    step = np.linalg.solve(information, [*gradient, 0, 0])[: len(now)]
    found = now + step / max(2 * np.abs(step / sds).max(), 1)
    return replace(clock, **dict(zip(BY_AGE, found.tolist(), strict=True)))


def _clock(ages: Array, years: Array, successive: Array) -> Clock:
    """Everything is rounded, so that a model file holds no one's own age."""
    gaps = years[successive & (years > 0)]
    gap = _rounded(np.median(gaps), np.rint) if len(gaps) else 0.0
    return Clock(gap, *(_rounded(age, np.rint) for age in np.quantile(ages, [0.03, 0.5, 0.97])))


def _rounded(value: float, how: np.ufunc) -> float:
    """To two significant digits."""
    digits = 1 - int(np.floor(np.log10(abs(value) + 1e-9)))
    return round(float(how(round(value * 10.0**digits, 6))) / 10.0**digits, 12)
