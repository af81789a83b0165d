"""Each method against an outside answer: R, the papers' scripts, or an exact calculation."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel
from threadpoolctl import threadpool_limits

import centile
from centile.cli import main

FIRST = "Left-Hippocampus"
VOLUMES = {"hip": FIRST, "vent": "Left-Lateral-Ventricle", "thal": "Left-Thalamus-Proper"}


def reference(shared, name):
    return pd.read_csv(shared / "reference" / f"{name}.csv")


def fitted_medians(model, table):
    """z is linear in the value, so two scores give the median."""
    name = model.measures[0]
    z, higher = (model.score(table.assign(**{name: table[name] + k})).z for k in (0, 1))
    return table[name] - z / (higher - z)


def test_ols_is_least_squares_with_missing_cells(cohort):
    table = cohort.assign(y=cohort[FIRST].mask(cohort.index % 7 == 0))
    model = centile.fit(table, measures=["y", FIRST], covariates="icv", method="ols")
    x = np.column_stack([table.age, table.sex == "M", table.icv / 1e6, pd.get_dummies(table.site)])
    for name in ("y", FIRST):
        known = table[name].notna()
        coefficients, left, *_ = np.linalg.lstsq(x[known], table[name][known])
        z = (table[name] - x @ coefficients) / np.sqrt(left / (known.sum() - x.shape[1]))
        np.testing.assert_allclose(model.score(table, measures=name).z, z, atol=1e-8)


@pytest.mark.parametrize(
    ("method", "effect", "term", "other"),
    [("ols", "random", "random(site)", "site"), ("gamlss", "fixed", "site", "random(site)")],
)
def test_a_formula_honours_the_site_effect(cohort, method, effect, term, other):
    def z(mu, **options):
        return centile.fit(cohort, measures=FIRST, method=method, mu=mu, **options).score(cohort).z

    expected = z(f"age + {term}")
    assert np.abs(z("age") - expected).max() > 0.1
    np.testing.assert_array_equal(z("age", site_effect=effect), expected)
    np.testing.assert_array_equal(z(f"age + {term}", site_effect=effect), expected)
    with pytest.raises(centile.InputError, match="treats sites the other way"):
        z(f"age + {other}", site_effect=effect)


def test_random_sites_in_the_linear_solver_match_the_general_one(cohort):
    linear = centile.fit(cohort, method="ols", site_effect="random").score(cohort)
    general = centile.fit(cohort, method="dinga-1").score(cohort)
    np.testing.assert_allclose(linear.z, general.z * np.sqrt(1 - 7.7 / 900), atol=0.004)


@pytest.mark.parametrize("case", range(11))
def test_mfp_matches_r(shared, fcon1000, case):
    spec = reference(shared, "mfp_summary").iloc[case]
    response, formula = re.fullmatch(r"mfp\((\w+)~(.*),data=.\)", spec.call).groups()
    if response in VOLUMES:
        table = fcon1000
        model = centile.fit(table, measures=VOLUMES[response], method="mfp", covariates="eTIV")
    else:
        table = reference(shared, "mfp_sim_data")
        model = centile.fit(table, measures=response, age="x", mu=formula)
    powers = dict(part.split(": ") for part in model.summary().powers[0].split("; "))
    for term in reference(shared, "mfp_terms").query("case == @spec.case").itertuples():
        expected = [p for p in (term.power1, term.power2) if not np.isnan(p)]
        ours = powers["age" if term.variable == "x" else term.variable]
        assert list(map(float, ours.split(","))) == expected
    fitted = reference(shared, "mfp_fitted").query("case == @spec.case").fitted
    error = np.abs(fitted_medians(model, table) - fitted.to_numpy()).max()
    assert error < 1e-6 * np.sqrt(spec.rss / spec.df_residual)


@pytest.mark.parametrize("site", ["site", "random(site)"])
def test_mfp_finds_each_sexs_own_powers(cohort, site):
    rng, male = np.random.default_rng(1), cohort.sex == "M"
    y = np.where(male, 300 / cohort.age, (cohort.age / 30) ** 3) + cohort.site.str[-1].astype(int)
    table = cohort.assign(y=y + rng.normal(0, 0.3, 900))
    model = centile.fit(table, measures="y", mu=f"fp(age, by=sex) + {site}")
    assert model.summary().powers[0] == "age for sex F: 3; age for sex M: -1"
    assert np.std(fitted_medians(model, table) - y) < 0.05


def test_lms_table_gives_the_scores(cohort, tmp_path):
    centile.fit(cohort, measures=FIRST, method="lms").save(tmp_path / "m")
    files = [str(tmp_path / name) for name in ("m", "curves.csv", "lms.csv")]
    assert (
        main(["curves", files[0], "-o", files[1], "--parameters", files[2], "--centiles", "5"]) == 0
    )
    curves, lms = pd.read_csv(files[1]), pd.read_csv(files[2])
    np.testing.assert_allclose(
        curves.value, lms.M * (1 - 1.644854 * lms.L * lms.S) ** (1 / lms.L), 1e-5
    )
    assert lms.L.nunique() > 50
    with pytest.raises(centile.InputError, match="do not follow from a table"):
        centile.fit(cohort).parameters()


@pytest.mark.parametrize("family", ["SHASH", "BCT"])
def test_presets_are_bozeks_models(shared, family):
    table, summary = (
        reference(shared, "sim1000"),
        reference(shared, "fits_summary").set_index("fit"),
    )
    for preset, theirs in {"linear": "linear", "mu": "csmu", "mu-sigma": "csmusigma"}.items():
        deviance = centile.fit(table, method=f"{family}-{preset}").summary().deviance[0]
        assert deviance == pytest.approx(summary.deviance[f"sim_{family}_{theirs}"], abs=0.1)


def test_bare_gamlss_is_dingas_fourth(cohort):
    bare, fourth = (centile.fit(cohort, method=m).score(cohort).z for m in ("gamlss", "dinga-4"))
    np.testing.assert_array_equal(bare, fourth)


def test_blr_is_the_exact_posterior_at_the_best_evidence():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"age": rng.uniform(20, 80, 40)})
    table["y"] = table.age / 40 + rng.normal(size=40)
    x = table.age.to_numpy() - np.mean([table.age.min(), table.age.max()])

    def prior(logs):
        return 1e7 + np.exp(logs[0]) * np.outer(x, x)

    def evidence(logs):
        covariance = prior(logs) + np.exp(logs[1]) * np.eye(40)
        return np.linalg.slogdet(covariance)[1] + table.y @ np.linalg.solve(covariance, table.y)

    best = optimize.minimize(evidence, [-7, 0], method="Nelder-Mead").x
    gain = np.linalg.solve(prior(best) + np.exp(best[1]) * np.eye(40), prior(best))
    z = (table.y - gain.T @ table.y) / np.sqrt(np.exp(best[1]) * (1 + gain.diagonal()))
    np.testing.assert_allclose(
        centile.fit(table, method="blr", basis="linear").score(table).z, z, atol=0.02
    )


def test_wblr_learns_the_warp():
    rng = np.random.default_rng(0)
    age, z = rng.uniform(20, 80, 4000), rng.normal(size=4000)
    table = pd.DataFrame({"age": age, "y": np.sinh((np.arcsinh(z + age / 30 - 1.6) + 0.5) / 0.7)})
    warped, plain = (centile.fit(table, method=m).score(table).z for m in ("wblr", "blr"))
    assert np.abs(warped - z).mean() < 0.05 < 0.15 < np.abs(plain - z).mean()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("columns", [["age"], ["age", "icv", "sex"]])
def test_gpr_matches_an_exact_process(columns):
    table = centile.synthetic_cohort(1000, 6, [FIRST])[[*columns, FIRST]]
    x = table[columns].assign(**{"sex": table.sex == "M"} if "sex" in table else {}).astype(float)
    x, y = stats.zscore(x.to_numpy()), stats.zscore(table[FIRST].to_numpy())
    rest = ConstantKernel() * DotProduct(1, "fixed") + WhiteKernel()
    # In age alone, this sample's likelihood has three peaks.
    starts = [[2.0], [0.5]] if len(columns) == 1 else [[2.0] * 3]
    with threadpool_limits(1):
        fits = [
            GaussianProcessRegressor(rest + ConstantKernel() * RBF(s)).fit(x, y) for s in starts
        ]
    best = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)
    mean, sd = best.predict(x, return_std=True)
    ours = centile.fit(table, method="gpr", covariates=columns[1:2]).score(table).z
    np.testing.assert_allclose(ours, (y - mean) / sd, atol=0.02)


def test_hbr_pools_site_slopes_and_noise():
    rng = np.random.default_rng(3)
    site, age = rng.integers(12, size=6000), rng.uniform(20, 80, 6000)
    shift, slope, spread = rng.normal(0, [[0.5], [0.015], [0.25]], (3, 12))[:, site]
    z = rng.normal(size=6000)
    table = pd.DataFrame(
        {"age": age, "site": site, "y": shift + slope * (age - 50) + np.exp(spread) * z}
    )
    for family in ("normal", "shash"):
        assert np.std(centile.fit(table, method="hbr", family=family).score(table).z - z) < 0.09
    assert np.std(centile.fit(table).score(table).z - z) > 0.15


@pytest.mark.parametrize(
    ("ours", "theirs"), [("blr", "BLR"), ("wblr", "WBLR"), ("hbr", "HBR_Normal")]
)
def test_held_out_density_is_no_lower_than_pcntoolkits(shared, fcon1000, ours, theirs):
    peer = reference(shared, "pcntoolkit_fcon1000").query("method == @theirs")
    peer = peer.query("measure == @FIRST") if ours == "hbr" else peer
    test = np.arange(len(fcon1000)) % 5 == 0
    model = centile.fit(fcon1000[~test], measures=peer.measure, method=ours)
    assert set(model.summary().status) == {"ok"}
    assert model.score(fcon1000[test]).log_density.mean() > peer.test_logpdf_mean.mean() - 0.01


@pytest.mark.parametrize(("ours", "theirs"), [("fixed", "rect"), ("share", "fixedP")])
def test_windows_match_bozeks_script(shared, ours, theirs):
    expected = (
        reference(shared, "sliding_window").query("method == @theirs").set_index("age_rounded")
    )
    expected = expected.drop(columns="method")
    model = centile.fit(reference(shared, "sim1000"), method=f"window-{ours}")
    curves = model.curves([float(name[1:]) for name in expected], expected.index)
    error = np.abs(curves.value - expected.to_numpy().ravel())
    # Their share window splits tied ages by an unstable sort, so it can only be near.
    assert error.max() < 0.001 if ours == "fixed" else error.median() < 12


def test_the_gaussian_window_finds_a_known_truth():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(20, 80, 50_000), "y": rng.normal(size=50_000)})
    curves = centile.fit(table, method="window-gaussian").curves([5, 50, 90], range(25, 75))
    true = stats.norm.ppf(curves.centile / 100)
    assert np.abs(curves.value - true).max() < 0.07
    assert ((curves.low < true) & (true < curves.high)).mean() > 0.85


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "window-fixed", "covariates": "icv"}, "takes no covariates"),
        ({"method": "ols", "mu": "s(age)"}, "use gamlss"),
        ({"method": "gamlss", "mu": "fp(age)"}, "need the method 'mfp'"),
        ({"method": "blr", "basis": "wavelet"}, "linear or spline"),
        ({"method": "hbr", "family": "bct"}, "hbr takes"),
        ({"method": "thalamic-multivariate"}, "needs head size"),
        ({"harmonize": "combat", "site": "none"}, "site by site"),
        ({"harmonize_by": "sex"}, "needs harmonize"),
        ({"recipe": "soup"}, "no recipe"),
    ],
)
def test_options_that_do_not_go_together(cohort, options, cause):
    with pytest.raises(centile.InputError, match=cause):
        centile.fit(cohort, **options)
