"""The beta family, against SciPy and R's gamlss 5. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import centile
from centile.families import family_named


def scipy_beta(mu, sigma):
    return stats.beta(mu * (sigma**-2 - 1), (1 - mu) * (sigma**-2 - 1))


def people(n, seed, shift=0.0, sites="abcd"):
    rng = np.random.default_rng(seed)
    age = rng.uniform(20, 80, n)
    truth = scipy_beta(special.expit(3 - age / 30 + shift), 0.15 + age / 400)
    return pd.DataFrame({"age": age, "site": rng.choice(list(sites), n), "y": truth.rvs(n, rng)})


@pytest.fixture(scope="module")
def model():
    return centile.fit(people(1500, 0), family="beta", mu="s(age) + random(site)", sigma="s(age)")


def test_matches_r_and_scipy():
    """R's numbers are dBE, qnorm of pBE, and qBE."""
    family, y = family_named("BE"), np.array([1e-6, 0.2, 0.47, 0.9, 0.9999])
    mu, sigma = np.array([[0.02, 0.3, 0.45, 0.6, 0.95], [0.3, 0.7, 0.04, 0.2, 0.5]])
    eta, shares = [special.logit(mu), special.logit(sigma)], [0.001, 0.3, 0.5, 0.9, 0.6]
    ours = family.log_density(y, eta), family.z(y, eta), family.quantile(special.ndtri(shares), eta)
    from_r = [
        [9.96488677185, -0.135696933855, 2.48851411451, -5.11624400939, 6.13467588520],
        [-1.25266060150, 0.0846439241154, 1.00422271471, 3.79976065981, 0.502164748984],
        [1.00401484589e-16, 0.0328129960033, 0.449946547176, 0.725233817610, 0.999425661389],
    ]
    np.testing.assert_allclose(ours, from_r, rtol=1e-8)
    exact = scipy_beta(mu, sigma)
    from_scipy = exact.logpdf(y), special.ndtri(exact.cdf(y)), exact.ppf(shares)
    np.testing.assert_allclose(ours, from_scipy, rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "deviance", "mu", "sigma"),
    [
        ("age", -446.60276, [0.84099, 0.66973, 0.43743], [0.16789, 0.31381, 0.50898]),
        ("cs(age, df=3)", -697.22715, [0.87769, 0.54339, 0.74773], [0.16199, 0.23727, 0.33362]),
    ],
)
def test_fits_match_gamlss(formula, deviance, mu, sigma):
    """R had gamlss(y ~ formula, sigma.formula = ~age, family = BE, c.crit = 1e-7) on this table."""
    k = np.arange(1, 401)
    age = 20 + 60 * (k - 0.5) / 400
    truth = scipy_beta(special.expit(1 + np.sin(age / 12)), special.expit(age / 60 - 2))
    table = pd.DataFrame({"age": age, "y": truth.ppf(k * 0.6180339887498949 % 1).round(6)})
    model = centile.fit(table, family="beta", mu=formula, sigma="age")
    assert model.summary().deviance[0] == pytest.approx(deviance, abs=0.1)
    found = model.parameters(ages=age[[19, 199, 379]])
    np.testing.assert_allclose([found.mu, found.sigma], [mu, sigma], atol=5e-4)


def test_scores_curves_and_the_file_follow_the_parameters(model, tmp_path):
    model.save(tmp_path / "beta.centile")
    loaded, ages = centile.load(tmp_path / "beta.centile"), [25, 50, 75]
    found, curves = loaded.parameters(ages=ages), loaded.curves([99.9], ages)
    np.testing.assert_allclose(curves.value, scipy_beta(found.mu, found.sigma).ppf(0.999))
    assert ((curves.low < curves.value) & (curves.value < curves.high) & (curves.high < 1)).all()
    z = loaded.score(people(3000, 1)).z
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.07)


def test_a_new_site_is_adapted(model):
    controls, others = people(150, 2, -0.5, "e"), people(2000, 3, -0.5, "e")
    z = model.adapt(controls).score(others).z
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.15)


def test_samples_and_simulations_come_from_the_model(model):
    drawn = model.sample(2000)
    assert drawn.y.between(0, 1, inclusive="neither").all()
    assert stats.kstest(model.score(drawn).z, "norm").pvalue > 0.01
    options = {"sizes": [500], "methods": ["auto"], "repetitions": 5, "workers": 1}
    study = centile.simulate(model=model, measure="y", **options)
    assert (study.overall.e2_mae < 3).all()


def test_values_outside_the_range_are_named(caplog):
    table = people(200, 4).assign(percent=lambda table: 100 * table.y)
    table.loc[[3, 9, 20], "y"] = [0, 1, 1.2]
    model = centile.fit(table, family="beta")
    assert list(model.summary().status) == ["ok", "not_a_proportion"]
    assert list(model.left_out.query("column == 'y'").row) == [3, 9, 20]
    assert "possible range" in caplog.text
    scores = model.score(table, measures="y", guards=False)
    assert list(scores.query("status == 'out_of_support'").row) == [3, 9, 20]
