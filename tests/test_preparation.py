"""ComBat, head size, fences, separate models and the recipes."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import centile
from centile.cli import main

MEASURES = ["Left-Hippocampus", "Left-Thalamus", "Right-Amygdala"]
FIRST = MEASURES[0]
EVERYTHING = {"outliers": 1.5, "outliers_by": "site", "head_size": "residual-within-site"} | {
    "harmonize": "combat-gam",
    "harmonize_by": "sex",
    "by": "sex",
}


@pytest.mark.parametrize(("method", "tolerance"), [("combat", 1e-3), ("combat-gam", 0.01)])
def test_combat_matches_its_peers(shared, fcon1000, method, tolerance):
    expected = pd.read_csv(shared / f"reference/{method.replace('-', '_')}.csv", index_col="row")
    features = pd.read_csv(shared / "reference/combat_features.csv", index_col="feature")
    penalty = features.gam_alpha.to_dict() if "gam" in method else None
    ours = centile.harmonize(fcon1000, method=method, measures=list(expected), penalty=penalty)
    error = ((ours[list(expected)] - expected) / np.sqrt(features.combat_pooled_var)).abs()
    assert error.to_numpy().max() < tolerance
    assert_frame_equal(ours.drop(columns=expected.columns), fcon1000.drop(columns=expected.columns))


def site_spread(table, name=FIRST):
    z = centile.fit(table, measures=name, site="none", covariates="icv").score(table).z
    return z.groupby(table.site.to_numpy()).mean().std()


@pytest.mark.parametrize(
    "options", [{}, {"by": "sex"}, {"smooth": ["age", "icv"]}, {"measures": FIRST}]
)
def test_combat_gam_takes_out_the_site_whatever_the_row_order(cohort, options):
    table = cohort.assign(
        **{FIRST: (cohort[FIRST] + 600 * (cohort.site < "site03")).mask(cohort.index == 9)}
    )
    table.loc[0, "site"] = "lone"
    options = {"method": "combat-gam", "covariates": "icv", **options}
    harmonised = centile.harmonize(table, **options)
    assert list(np.flatnonzero(harmonised[FIRST].isna())) == [9]
    assert site_spread(harmonised[1:]) < 0.08 < 0.3 < site_spread(table[1:])
    assert_frame_equal(
        centile.harmonize(table[::-1], **options).sort_index(), harmonised, rtol=1e-7
    )


def test_learnt_on_one_table_and_applied_to_another(cohort, tmp_path):
    first, second = cohort[:600], cohort[600:][cohort.age[600:].between(10, 85)]
    together = centile.harmonize(pd.concat([first.assign(dx=0), second.assign(dx=1)]), where="dx=0")
    assert_frame_equal(centile.harmonize(first, second[:1]), together[600:601].drop(columns="dx"))
    files = [str(tmp_path / name) for name in ("first.csv", "second.csv", "out.csv")]
    first.to_csv(files[0], index=False)
    second.to_csv(files[1], index=False)
    assert main(["harmonize", files[0], "--apply", files[1], "-o", files[2]]) == 0
    np.testing.assert_allclose(pd.read_csv(files[2])[MEASURES], together[MEASURES][600:])
    assert centile.harmonize(first, second.assign(site="new"))[MEASURES].isna().all(axis=None)


def test_a_degenerate_measure_takes_no_part_in_combat(cohort):
    wider = centile.harmonize(cohort.assign(zero=0.0), measures=[*MEASURES, "zero"])
    assert_frame_equal(wider, centile.harmonize(cohort, measures=MEASURES).assign(zero=0.0))


def test_head_size_rules_match_their_formulas(cohort):
    def residual(rows):
        return rows[FIRST] - np.polyfit(rows.icv, rows[FIRST], 1)[0] * (rows.icv - rows.icv.mean())

    for rule, expected in {
        "proportion": cohort[FIRST] / cohort.icv * cohort.icv.mean(),
        "residual": residual(cohort),
        "residual-within-site": pd.concat(residual(rows) for _, rows in cohort.groupby("site")),
    }.items():
        model, adjusted = centile.fit(cohort, method="ols", head_size=rule), expected.sort_index()
        np.testing.assert_allclose(model.prepare(cohort)[FIRST], adjusted)
        by_hand = cohort.assign(**{FIRST: adjusted})
        z = centile.fit(by_hand, method="ols", measures=FIRST).score(by_hand).z
        np.testing.assert_allclose(model.score(cohort, measures=FIRST).z, z, atol=1e-8)


def test_fences_trim_the_reference_and_flag_but_still_score(cohort):
    model = centile.fit(cohort, measures=FIRST, method="ols", outliers=1, outliers_by="sex")
    lower, upper = (cohort.groupby("sex")[FIRST].transform("quantile", q) for q in (0.25, 0.75))
    outside = ~cohort[FIRST].between(2 * lower - upper, 2 * upper - lower)
    assert list(model.left_out.row) == list(np.flatnonzero(outside)) != []
    scores = model.score(cohort)
    assert list(scores.outlier) == list(outside)
    assert scores.z[outside].notna().any()


def test_separate_models_are_those_of_each_level(cohort):
    both, men = centile.fit(cohort, method="mfp", by="sex"), cohort[cohort.sex == "M"]
    np.testing.assert_allclose(
        both.score(men).z, centile.fit(men, method="mfp").score(men).z, atol=1e-6
    )
    assert both.summary().powers[0].startswith("sex F: age: ")
    few_men = pd.concat([cohort[cohort.sex == "F"], men[:4]])
    scores = centile.fit(few_men, measures=MEASURES, by="sex").score(few_men)
    assert set(scores.status[:-12]) == {"ok"}
    assert set(scores.status[-12:]) == {"too_few"}


def test_preparation_is_stored_and_learns_nothing_from_the_scored(cohort, tmp_path):
    model = centile.fit(cohort, **EVERYTHING)
    model.save(tmp_path / "m")
    changed = cohort.assign(**{FIRST: cohort[FIRST].where(cohort.index == 0, cohort[FIRST] * 0.8)})
    assert_frame_equal(centile.load(tmp_path / "m").score(changed)[:3], model.score(cohort)[:3])
    curves = model.curves([5], [40], {"site": "site01", "icv": 1.3e6}, measures=FIRST)
    np.testing.assert_allclose(model.score(curves.rename(columns={"value": FIRST})).centile, 5)


@pytest.mark.parametrize("recipe", ["centilebrain", "thalamic-univariate", "thalamic-multivariate"])
def test_recipes(cohort, recipe, tmp_path):
    cohort.to_csv(tmp_path / "t.csv")
    assert (
        main(["fit", str(tmp_path / "t.csv"), "--recipe", recipe, "-o", str(tmp_path / "m")]) == 0
    )
    model = centile.load(tmp_path / "m")
    assert model.measures == MEASURES
    assert 0.95 < model.score(cohort).z.std() < 1.12
    assert "IQR" in model.info()


def test_centilebrain_matches_the_global_measure_to_the_kind(cohort, tmp_path):
    rng = np.random.default_rng(0)
    overall = rng.normal(2.5, 0.1, 900)
    cortex = {"LThickness": overall - 0.01, "RThickness": overall + 0.01}
    table = cohort.assign(**cortex, L_cuneus_thickavg=overall + rng.normal(0, 0.03, 900))
    centile.fit(table, recipe="centilebrain").save(tmp_path / "m")
    model = centile.load(tmp_path / "m")
    powers = model.summary().set_index("measure").powers
    assert list(powers.index) == [*MEASURES, "L_cuneus_thickavg"]
    scores = model.score(table)
    assert list(scores.row[:5]) == [0, 0, 0, 0, 1]
    thickness = scores.query("measure == 'L_cuneus_thickavg'")
    assert abs(thickness.z.reset_index(drop=True).corr(pd.Series(overall))) < 0.1
    kept = thickness.query("not outlier")
    assert np.sqrt(np.mean(kept.z**2)) == pytest.approx(1, abs=1e-6)
    assert model.plot("L_cuneus_thickavg", table).axes
    assert set(model.curves([50]).measure) == set(model.measures)


def test_parameters_are_in_the_inputs_units(cohort):
    where = {"ages": [40], "at": {"icv": 1.8e6}, "measures": FIRST}
    for method, head_size in [("dinga-3", "residual"), ("lms", "proportion")]:
        model = centile.fit(cohort, method=method, head_size=head_size)
        own = model.parameters(**where)
        spread = own.sigma * (own.mu if method == "lms" else 1)
        low, middle, high = model.curves([49, 50, 51], **where).value.to_numpy().reshape(-1, 3).T
        np.testing.assert_allclose(own.mu, middle, rtol=1e-6)
        np.testing.assert_allclose(spread, (high - low) / 0.050138, rtol=1e-3)
    with pytest.raises(centile.InputError, match="shifts the values"):
        centile.fit(cohort, method="lms", head_size="residual").parameters(**where)
