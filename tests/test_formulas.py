import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from scipy.interpolate import CubicSpline, make_smoothing_spline

import centile
from centile.families import FAMILIES
from centile.terms.formula import parse_formula
from centile.terms.term import TermSpec

HIPPOCAMPUS = "Left-Hippocampus"


def test_reads_every_kind_of_term():
    specs = parse_formula(
        "~ 1 + a.b + `x-1` + poly(x, 3) + s(log(x), by=g, k=7) + random('my site')"
    )
    assert specs == [
        TermSpec("column", "a.b"),
        TermSpec("column", "x-1"),
        TermSpec("poly", "x", size=3),
        TermSpec("s", "x", by="g", log_shift=0.0, size=7),
        TermSpec("random", "my site"),
    ]
    assert parse_formula("cs(x, 2.5)") == parse_formula("cs(x, df=2.5)")


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("age * sex", "not a column name"),
        ("bs(age)", "no term bs"),
        ("s(age, df=3)", "arguments of s"),
        ("s(age, k=1000)", "from 4 to 100"),
        ("poly(age, 1.5)", "whole number"),
        ("__import__('os').getcwd()", "no term"),
        ("s(age", "Cannot read"),
        ("s(sex)", "needs numbers"),
        ("s(agee)", "Did you mean age"),
        ("random(id)", "models hold no IDs"),
    ],
)
def test_names_the_fault(cohort, formula, cause):
    with pytest.raises(centile.InputError, match=cause):
        centile.fit(cohort, mu=formula)


@given(st.lists(st.sampled_from([*"()+,=`'1.~ \0*\n", "s", "cs", "poly", "by", "df", "x", "log"])))
def test_any_text_parses_or_is_refused(pieces):
    try:
        specs = parse_formula("".join(pieces))
    except centile.InputError as error:
        assert "formula" in str(error)
    else:
        assert all(isinstance(spec.column, str) for spec in specs)


def test_unpenalised_terms_give_least_squares(cohort):
    model = centile.fit(
        cohort, measures=HIPPOCAMPUS, family="normal", mu="poly(age, 2, by=sex) + log(icv) + site"
    )
    male, age = (cohort.sex == "M").to_numpy(), cohort.age.to_numpy() / 50
    columns = [age, age**2, male, male * age, male * age**2, np.log(cohort.icv)]
    x = np.column_stack([*columns, pd.get_dummies(cohort.site)]).astype(float)
    residuals = cohort[HIPPOCAMPUS] - x @ np.linalg.lstsq(x, cohort[HIPPOCAMPUS])[0]
    np.testing.assert_allclose(model.score(cohort).z, residuals / residuals.std(ddof=0), atol=1e-5)
    assert model.summary().edf[0] == pytest.approx(x.shape[1] + 1)


@pytest.mark.parametrize("df", [1, 3, 6])
def test_cs_is_the_smoothing_spline_with_that_trace(df):
    rng = np.random.default_rng(df)
    age = np.sort(5 + 80 * rng.beta(1.2, 3, 120))
    y = np.sin(age / 9) + rng.normal(0, 0.5, 120)

    # A natural spline's second derivative is linear between knots, so Simpson's rule is exact.
    bends = CubicSpline(age, np.eye(120), bc_type="natural").derivative(2)
    points = {1: (age[:-1], age[1:]), 4: ((age[:-1] + age[1:]) / 2,)}
    rows = [bends(x) * np.sqrt(w * np.diff(age) / 6)[:, None] for w in points for x in points[w]]
    roughness = np.linalg.svd(np.vstack(rows), compute_uv=False) ** 2
    penalty = optimize.brentq(lambda p: np.sum(1 / (1 + p * roughness)) - df - 2, 1, 1e7)
    exact = make_smoothing_spline(age, y, lam=penalty)(age)
    model = centile.fit(pd.DataFrame({"age": age, "y": y}), family="normal", mu=f"cs(age, df={df})")
    np.testing.assert_allclose(model.curves([50], age).value, exact, atol=0.005)
    assert model.summary().edf_mu[0] == pytest.approx(df + 2, abs=0.2)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_recovers_its_own_centiles(family):
    rng, truth = np.random.default_rng(0), FAMILIES[family]
    shapes = {"shash": [0.2, -0.2], "bct": [-0.5, 2.0], "bcpe": [-0.5, 0.4]}.get(
        family, [0.3, -0.2]
    )

    def quantile(z, age):
        mu = 10 + np.sin(age / 15)
        eta = [{"gg": np.log(mu), "beta": mu - 10}.get(family, mu), -2 + age / 150, *shapes]
        return truth.quantile(z, [np.asarray(part) for part in eta[: len(truth.links)]])

    age, grid = rng.uniform(10, 80, 6000), np.linspace(15, 75, 9)
    table = pd.DataFrame({"age": age, "y": quantile(rng.normal(size=6000), age)})
    curves = centile.fit(table, family=family, mu="s(age)", sigma="s(age)").curves([5, 95], grid)
    expected = quantile(np.tile([-1.645, 1.645], 9), np.repeat(grid, 2))
    assert (np.abs(curves.value - expected) < 1.8 * (curves.high - curves.low) / 2).all()
    assert (curves.high - curves.low).max() < 0.2 * np.ptp(expected[-2:])
