"""The conventional comparison of groups, on the values and not on their scores."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from centile.analysis import labelled
from centile.analysis.clinical.comparison import Comparison
from centile.analysis.clinical.score_set import ScoreSet
from centile.analysis.clinical.statistics import dunnett_p, with_q
from centile.arrays import Array
from centile.data.cells import Labels
from centile.data.dataset import Dataset
from centile.data.selection import Column
from centile.data.ties import see
from centile.errors import InputError, listing
from centile.model.cells import whole_match
from centile.model.fitting import fit_plans
from centile.model.harmonizing import prepared_values
from centile.model.planning import plan_on
from centile.model.ties import needs_auto
from centile.notes import inform, muted, warn
from centile.options import ModelSpec
from centile.parallel import Workers
from centile.terms.variables import AGE

COMMON_DF = 1_000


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
        values = np.array(_harmonised(dataset, groups, others))
    except InputError as error:
        warn("analysis", f"There is no ANCOVA, as the values could not be harmonised: {error}")
        return pd.DataFrame()
    cells = [dataset.covariates[column] for column in others]
    # A site with no controls has no harmonised values. Its raw ones let the status name the cause.
    for site in np.unique(sites := scores.sites.codes):
        lost = np.ix_(sites == site, np.isnan(values[sites == site]).all(axis=0))
        values[lost] = dataset.block()[lost]
    names = groups.names[1:]
    comparisons = [Comparison.of_group(scores, groups, k + 1, cells) for k in range(len(names))]
    tests = [comparison.test(values, guarded=True) for comparison in comparisons]
    weights = np.array([comparison.weights(len(values)) for comparison in comparisons])
    allowed = _dunnett(np.array([found["p"] for found in tests]), weights @ weights.T)
    tables = []
    for k, (name, found, p) in enumerate(zip(names, tests, allowed, strict=True), start=1):
        columns = {
            "n": np.isfinite(values[groups.codes == k]).sum(axis=0),
            "difference": found["effect"],
            "d": found["effect"] / found["sd"],
            "t": found["t"],
            "p": p,
            "status": found["status"],
        }
        tables.append(
            ({"group": name, "measure": list(dataset.measures)}, pd.DataFrame(with_q(columns)))
        )
    return labelled(tables)


def _dunnett(p: Array, covariance: Array) -> Array:
    """(groups, measures). Each test has its own df, so all are first put on one scale."""
    t, allowed = stdtrit(COMMON_DF, np.maximum(p, 1e-100) / 2), p.copy()
    for column, tested in enumerate(~np.isnan(p.T)):
        if tested.sum() > 1:
            together = covariance[np.ix_(tested, tested)]
            allowed[tested, column] = dunnett_p(t[tested, column], together, COMMON_DF)
    return allowed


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
