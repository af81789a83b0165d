import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from centile.families import ALL_FAMILIES, FAMILIES, PARAMETERS, family_named

every_family = pytest.mark.parametrize("family", ALL_FAMILIES.values(), ids=ALL_FAMILIES)
seeds = st.integers(0, 2**32 - 1)


def on_link_scale(family, values):
    links = {"log": np.log, "logit": special.logit, "identity": np.asarray}
    return [links[link](v) for link, v in zip(family.links, values, strict=False)]


def random_eta(family, seed, size=40):
    rng = np.random.default_rng(seed)
    nu = rng.uniform(-2, 2, size) * rng.choice([1, 1, 1e-2, 1e-7], size)
    tau = {"bct": (2.5, 60 if seed % 2 else 600), "bcpe": (1.2, 5)}.get(family.name, (0.5, 2))
    values = [
        rng.uniform(0.5, 3, size),
        rng.uniform(0.03, 0.6, size),
        np.exp(nu / 3) if family.name == "shash" else nu,
        rng.uniform(*tau, size),
    ]
    if family.name == "beta":
        values[:2] = values[0] / 4, 0.1 + values[1] / 3
    return on_link_scale(family, values), rng.uniform(-3, 3, size)


def nudged(eta, k, step):
    return [value + step * (j == k) for j, value in enumerate(eta)]


@pytest.mark.parametrize("file", ["distributions.csv", "distributions_exact.csv"])
def test_matches_reference_values(shared, file):
    table = pd.read_csv(shared / "reference" / file)
    for (name, quantity), rows in table.groupby(["family", "quantity"]):
        family, x, expected = family_named(name), rows.x.to_numpy(), rows.value.to_numpy()
        eta = on_link_scale(family, [rows[name].to_numpy() for name in PARAMETERS])
        if quantity == "logpdf":
            actual, floor = family.log_density(x, eta), 1
        elif quantity == "cdf":
            actual, floor = special.ndtr(family.z(x, eta)), 1e-300
        else:
            actual = family.quantile(special.ndtri(x), eta)
            floor = 0 if family.support.bounded else rows.sigma.to_numpy()
        error = np.abs(actual - expected) / np.maximum(np.abs(expected), floor)
        assert error.max() < 1e-8, rows.assign(actual=actual)[~(error < 1e-8)]


@every_family
@given(seeds)
def test_quantile_inverts_z(family, seed):
    eta, z = random_eta(family, seed)
    np.testing.assert_allclose(family.z(family.quantile(z, eta), eta), z, atol=1e-9)


@every_family
@given(seeds)
def test_derivatives_match_finite_differences(family, seed):
    eta, z = random_eta(family, seed)
    # Clear of the centre, where BCPE's curvature is unbounded.
    y = family.quantile(z, eta)
    y = np.where(np.abs(y / eta[0] - 1) < 0.01, y * 1.03, y)
    exact, step = family.derivatives(y, eta), 1e-6
    np.testing.assert_allclose(exact.log_density, family.log_density(y, eta), atol=1e-10)
    for k in range(len(eta)):
        up, down = (family.derivatives(y, nudged(eta, k, s)) for s in (step, -step))
        slope = (up.log_density - down.log_density) / (2 * step)
        np.testing.assert_allclose(exact.score[k], slope, rtol=1e-5, atol=1e-6)
        for j in range(k + 1):
            curvature = (down.score[j] - up.score[j]) / (2 * step)
            np.testing.assert_allclose(exact.information[j, k], curvature, rtol=1e-4, atol=1e-4)


@every_family
def test_z_gradient_matches_the_quantile_function(family):
    eta, z = random_eta(family, 1)
    y = family.quantile(z, eta)
    slope = np.exp(family.log_slope(y, z, eta))
    for k, gradient in enumerate(family.z_gradient(y, eta)):
        up, down = (family.quantile(z, nudged(eta, k, s)) for s in (1e-5, -1e-5))
        np.testing.assert_allclose(gradient, -slope * (up - down) / 2e-5, rtol=1e-3, atol=1e-4)


@every_family
def test_density_integrates_to_the_distribution_function(family):
    eta, _ = random_eta(family, 2, size=6)
    z = np.linspace(-2, 2.5, 2001)[:, None]
    y = family.quantile(z, eta)
    mass = integrate.simpson(np.exp(family.log_density(y, eta)), x=y, axis=0)
    np.testing.assert_allclose(mass, special.ndtr(2.5) - special.ndtr(-2), atol=1e-6)


@every_family
@given(seeds)
def test_z_is_finite_and_ordered_far_into_both_tails(family, seed):
    eta, _ = random_eta(family, seed)
    far = np.logspace(-12, 12, 200)[:, None]
    y = far if family.support.bounded else np.vstack([-far[::-1], far])
    y = y / (1 + y) if family.name == "beta" else y
    z = family.z(y[np.abs(y[:, 0]) > (0 if family.support.bounded else 1e-6)], eta)
    assert np.isfinite(z).all()
    assert (np.diff(z, axis=0) > 0).all()


@pytest.mark.parametrize(
    ("name", "parameters"), [("normal", 2), ("bccg", 2), ("gg", 2), ("bct", 2), ("beta", 2)]
)
def test_working_weights_are_the_expected_information(name, parameters):
    family = FAMILIES[name]
    eta = on_link_scale(family, np.array([0.3 if name == "beta" else 2.0, 0.05, 0.8, 9.0]))
    z, weights = np.polynomial.hermite_e.hermegauss(13)
    score = family.derivatives(family.quantile(z, eta), eta).score
    for k in range(parameters):
        expected = weights @ score[k] ** 2 / weights.sum()
        assert family.working_weight(k, eta, score[k]) == pytest.approx(expected, rel=0.01)
