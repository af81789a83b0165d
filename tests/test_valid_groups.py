"""Tests of groups compare like with like. All data are synthetic."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import centile
from centile.analysis.clinical.contrast import Contrast
from centile.analysis.clinical.statistics import stratified_exact_p

NAMES = [f"{side}-r{k}" for k in range(100) for side in ("Left", "Right")]
ANY, OLD, YOUNG = (20, 80), (68, 80), (20, 68)


def cohort(rng, *blocks):
    """A block is a group, a site, a size and a range of ages."""
    parts = [
        pd.DataFrame({"dx": dx, "site": site, "age": rng.uniform(*ages, n)})
        for dx, site, n, ages in blocks
    ]
    people = pd.concat(parts, ignore_index=True)
    return people.assign(sex=rng.choice(["F", "M"], len(people)), id=people.index + 1000)


def compared(people, z, names=NAMES, kind="z", value=None, **options):
    scores = people.loc[people.index.repeat(len(names))].reset_index(names="row")
    scores = scores.assign(measure=names * len(people), held_out=True, **{kind: z.ravel()})
    if value is not None:
        scores["value"] = value.ravel()
    return centile.groups(scores, control="hc", **options)


def test_the_contrast_is_hc2_with_bell_and_mccaffreys_df():
    rng = np.random.default_rng(0)
    x, sites = 1.0 * (np.arange(40) < 9), rng.integers(4, size=40)
    covariates, y = rng.normal(size=(40, 2)), rng.normal(size=(40, 1))
    found = Contrast(x, sites, covariates).estimate(y, np.ones((1, 40)), np.array([False]))
    design = np.column_stack([x, covariates, np.eye(4)[sites]])
    theirs = sm.OLS(y, design).fit(cov_type="HC2")
    inverse = np.linalg.pinv(design)
    maker = np.eye(40) - design @ inverse
    roots = np.linalg.eigvalsh(maker @ np.diag(inverse[0] ** 2 / np.diag(maker)) @ maker)
    df = roots.sum() ** 2 / np.sum(roots**2)
    partial = np.corrcoef([sm.OLS(own, design[:, 1:]).fit().resid for own in (x, y[:, 0])])[0, 1]
    expected = theirs.params[0], theirs.bse[0], df, np.sqrt(theirs.scale), partial
    assert np.ravel(found) == pytest.approx(expected)


def test_the_exact_test_agrees_with_listing_every_outcome():
    strata, group = (
        np.repeat([0, 1, 2], [9, 8, 3]),
        np.isin(range(20), [0, 1, 2, 9, 10, 11, 12, 13]),
    )
    marks = np.isin(range(20), [0, 1, 2, 5, 9, 10, 11, 12, 18])
    chances = np.zeros(9)
    for a, b in product(range(4), range(5)):
        chances[a + b] += stats.hypergeom.pmf(a, 9, 4, 3) * stats.hypergeom.pmf(b, 8, 4, 5)
    p = stratified_exact_p(1.0 * marks[:, None], group, strata)
    assert p == pytest.approx(chances[chances <= chances[7]].sum())


DESIGNS = {
    "adapted": [("hc", "A", 120, ANY), ("hc", "B", 10, ANY), ("ill", "B", 80, ANY)],
    "older": [("hc", "A", 150, YOUNG), ("hc", "A", 30, OLD), ("ill", "A", 70, OLD)],
    "unbalanced": [
        (dx, s, n, ANY)
        for dx, s, n in zip(["hc", "ill"] * 2, "AABB", (90, 10, 15, 70), strict=True)
    ],
}


@pytest.mark.parametrize(
    ("design", "kind"), [("adapted", "z"), ("older", "z"), ("unbalanced", "slope_z")]
)
def test_an_error_of_the_norm_is_no_effect_but_a_true_shift_is(design, kind):
    rng = np.random.default_rng(1)
    people = cohort(rng, *DESIGNS[design])
    late, there = (np.maximum(people["age"] - 50, 0) / 30) ** 2, people["site"] == "B"
    error = np.column_stack([late, there]) @ rng.normal(0, 0.6, (2, len(NAMES)))
    z = error + rng.normal(size=error.shape)
    people["mood"] = 2 * late + there + rng.normal(0, 0.5, len(people))
    found = compared(
        people, z, kind=kind, value=20 + z - 3 * late.to_numpy()[:, None], clinical="mood"
    )
    ill = (people["dx"] == "ill").to_numpy()
    assert np.mean(stats.ttest_ind(z[ill], z[~ill]).pvalue < 0.05) > 0.25
    assert found.shifts["shift"].to_numpy() == pytest.approx(z[ill].mean(0) - z[~ill].mean(0))
    tables = [found.shifts, found.extremes, found.sides, found.correlations]
    for table in tables + [found.ancova] * (kind == "z"):
        p = table.query("group == 'ill'").filter(regex="^p(_|$)").to_numpy()
        assert np.isfinite(p).all() and np.mean(p < 0.05) <= 0.075
    assert np.mean(compared(people, z - 1.2 * ill[:, None]).shifts["p"] < 0.05) > 0.8


@pytest.mark.parametrize(
    ("patients", "status"),
    [
        (("ill", "B", 30, (20, 50)), "confounded_with_site"),
        (("ill", "A", 30, (55, 80)), "confounded_with_age"),
        (("ill", "A", 1, (20, 50)), "too_few"),
        (("ill", "A", 3, (30, 30.1)), "ok"),
    ],
)
def test_a_test_that_the_data_cannot_support_is_blank(patients, status, caplog):
    rng = np.random.default_rng(2)
    people = cohort(rng, ("hc", "A", 60, (20, 50)), patients)
    z = rng.normal(size=(len(people), 2))
    found = compared(people, z, NAMES[:2], value=20 + z)
    for table in found.shifts, found.extremes, found.summary, found.sides, found.ancova:
        rows = table.query("group == 'ill'")
        p, q = (rows.filter(regex=f"^{letter}(_|$)") for letter in "pq")
        assert set(rows["status"]) == {status} and p.shape == q.shape
        assert (pd.concat([p, q], axis=1).notna() == (status == "ok")).all(axis=None)
    assert found.shifts["shift"].notna().all()
    assert (status in caplog.text) == ("cannot be tested" in repr(found)) == (status != "ok")


def test_one_measure_without_local_controls_spoils_no_other():
    rng = np.random.default_rng(3)
    people = cohort(rng, ("hc", "A", 30, ANY), ("hc", "B", 20, ANY), ("ill", "B", 20, ANY))
    z = rng.normal(size=(70, 3))
    z[30:50, 0], z[:, 1] = np.nan, 0.5
    found = compared(people, z, ["a", "b", "c"])
    statuses = ["confounded_with_site", "no_variation", "ok"]
    assert found.shifts["status"].tolist() == statuses
    assert any("could be the scanner" in line for line in found.warnings)


def test_a_one_sided_loss_is_found_with_its_overlap():
    rng = np.random.default_rng(4)
    names = [
        f"{side}_{part}_thickness"
        for part in ("cuneus", "lingual", "precentral")
        for side in ("lh", "rh")
    ]
    people, z = cohort(rng, ("hc", "A", 80, ANY), ("ill", "A", 40, ANY)), rng.normal(size=(120, 6))
    z[80:, 0] -= 2
    found = compared(people, z, names)
    sides = found.sides.query("group == 'ill'")
    assert (sides[["q", "q_infranormal"]] < 0.01).to_numpy().tolist() == [[1, 1], [0, 0], [0, 0]]
    assert found.summary["q_infranormal"][1] < 0.001
    assert found.lobes.query("q_infranormal < 0.01")["lobe"].tolist() == ["Occipital lobe"]
    overlap = found.overlap.query("group == 'ill' and kind == 'infranormal'").set_index("level")
    for level, places in ("region", np.arange(6)), ("lobe", np.arange(6) // 4):
        for prefix, own in ("", z[80:]), ("controls_", z[:80]):
            sets = [set(places[row]) for row in own < -1.96 if row.any()]
            each = np.array([len(a & b) / len(a | b) for a, b in combinations(sets, 2)])
            assert overlap[prefix + "jaccard"][level] == pytest.approx(each.mean())
            assert overlap[prefix + "percent_of_pairs"][level] == pytest.approx(
                100 * np.mean(each > 0)
            )
