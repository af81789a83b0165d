"""The tables and charts that a model gives."""

import numpy as np
import pytest

import centile

FIRST = "Left-Hippocampus"


@pytest.fixture(scope="module")
def model(cohort):
    return centile.fit(cohort, covariates=["icv"])


def test_every_public_name_loads():
    assert all(getattr(centile, name) for name in centile.__all__)
    assert issubclass(centile.InputError, ValueError)


def test_tables_have_the_promised_columns(model, cohort):
    assert list(model.summary())[:6] == "measure n family edf deviance status".split()
    scores = model.score(cohort.set_index(cohort.index + 100))
    assert list(scores)[:12] == [
        *"row id measure value z centile centile_low centile_high".split(),
        *"p_below p_above log_density status".split(),
    ]
    assert list(scores.row) == list(np.repeat(range(len(cohort)), 3))
    curves = model.curves([5, 50], [30, 60, 70])
    assert len(curves) == 3 * 2 * 3 * 2
    assert {"measure", "sex", "age", "centile", "value", "low", "high"} <= set(curves)
    assert ((curves.low < curves.value) & (curves.value < curves.high)).all()


def test_wide_scores_are_the_same_z(model, cohort):
    wide = model.score(cohort, wide=True)
    np.testing.assert_allclose(wide[model.measures].to_numpy().ravel(), model.score(cohort).z)
    assert list(wide.id) == list(cohort.id)


def test_curves_at_given_covariates_invert_scores(model):
    at = {"sex": "female", "SITE": "site02", "icv": 1.3e6}
    curves = model.curves([1, 50, 97.5], [20, 70], at, measures=FIRST)
    scores = model.score(curves.rename(columns={"value": FIRST}))
    np.testing.assert_allclose(scores.centile, curves.centile, atol=1e-8)


@pytest.mark.parametrize("site", ["site", "random(site)"])
def test_curves_are_for_an_average_site(cohort, site):
    model = centile.fit(cohort, measures=FIRST, family="normal", mu=f"s(age) + {site}")
    each = [model.curves([50], [40], {"site": name}).value[0] for name in cohort.site.unique()]
    assert model.curves([50], [40]).value[0] == pytest.approx(np.mean(each), abs=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"centiles": [0.5, 100]}, "in percent"),
        ({"ages": ["old"]}, "must be one or more numbers"),
        ({"at": {"sex": "X"}}, "only F, M"),
        ({"at": {"icv": 1400}}, "must be a number from"),
        ({"at": {"height": 1}}, "cannot fix 'height'"),
        ({"measures": "Left-Putamen"}, "no measure"),
    ],
)
def test_curve_faults_are_named(model, options, cause):
    with pytest.raises(centile.InputError, match=cause):
        model.curves(**options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "magic"}, "no method"),
        ({"method": "auto", "family": "bct"}, "takes no family"),
        ({"family": "normal", "nu": "age"}, "has no nu"),
        ({"measures": ["Left-Hipocampus"]}, "Did you mean Left-Hippocampus"),
        ({"measures": ["age"]}, "another role"),
        ({"where": {"site": "mars"}}, "No row has site=mars"),
        ({"workers": 0}, "1 or more"),
    ],
)
def test_fit_faults_are_named(cohort, options, cause):
    with pytest.raises(centile.InputError, match=cause):
        centile.fit(cohort, **options)


def test_roles_can_be_named_or_declined(cohort):
    table = cohort.rename(columns={"age": "years", "sex": "s", "site": "lab", "id": "code"})
    model = centile.fit(table, age="years", sex="s", site="lab", id="code")
    np.testing.assert_array_equal(model.score(table).z, centile.fit(cohort).score(cohort).z)
    assert "site" not in centile.fit(cohort, site="none").info()


def test_where_picks_the_reference_rows(cohort):
    chosen = centile.fit(cohort, where={"sex": "f", "site": ["site01", "site02"]})
    assert chosen.people == len(cohort.query("sex == 'F' and site in ['site01', 'site02']"))


def test_an_unconverged_fit_gives_no_scores(cohort, monkeypatch):
    monkeypatch.setattr("centile.solver.newton.MAX_PASSES", 1)
    model = centile.fit(cohort, measures=FIRST, family="shash")
    scores = model.score(cohort)
    assert set(model.summary().status) == set(scores.status) == {"not_converged"}
    assert scores.z.isna().all()
    assert "did not converge" in model.info()


def test_words_describe_the_fit(cohort):
    rng = np.random.default_rng(0)
    table = cohort.assign(lesions=rng.lognormal(7, 0.8, 900), low=-rng.gamma(6, size=900))
    words = centile.fit(table).summary().set_index("measure").description
    assert "log scale" in words["lesions"]
    assert "skewed left" in words["low"]


def test_a_chart_keeps_users_text_as_text(cohort, tmp_path):
    table = cohort.rename(columns={FIRST: r"$\bad$"}).assign(
        kind=np.where(cohort.age > 70, "_a", "$")
    )
    figure = centile.fit(table, measures=r"$\bad$").plot(r"$\bad$", table, hue="kind")
    figure.savefig(tmp_path / "chart.png")
    assert [axes.get_title() for axes in figure.axes] == ["Female", "Male"]
    assert len(figure.legends[0].get_texts()) == 2
