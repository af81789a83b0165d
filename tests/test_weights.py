"""Sampling weights, repeat visits and relatives. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import centile
from centile.analysis.evaluation.evaluation_set import assign_folds
from centile.data.dataset import make_dataset
from centile.data.selection import select_table
from centile.families import FAMILIES
from centile.io.reading import as_table
from centile.options import Fit
from centile.solver.design import Design
from centile.solver.likelihood import Likelihood, fit_likelihood
from centile.solver.newton import Start
from centile.solver.smoothing import Smoothing
from centile.terms.formula import parse_formula
from centile.terms.structure import learn_structure
from centile.terms.variables import Factor, Numeric, take

AGES = [30, 40, 50, 60, 70]


def cohort(units, size=1, measures=1, gap=0.0, twins=False, seed=0):
    """Units of `size` rows that correlate at 0.8: one person's visits, or twins."""
    rng = np.random.default_rng(seed)
    unit, place = np.divmod(np.arange(units * size), size)
    age = rng.uniform(20, 80 - gap * (size - 1), units)[unit] + gap * place
    z = 0.8**0.5 * rng.normal(size=(units, measures))[unit]
    z += 0.2**0.5 * rng.normal(size=z.shape)
    table = pd.DataFrame(10 - 0.03 * age[:, None] + z).add_prefix("y").assign(age=age)
    return table.assign(id=table.index, kin=unit) if twins else table.assign(id=unit)


def repeated(table):
    return table.loc[table.index.repeat(table.w)].drop(columns=["w", "id"])


def coverage(model, **at):
    curves = model.curves([5, 50, 95], AGES, at)
    truth = 10 - 0.03 * curves.age + ndtri(curves.centile / 100)
    return np.mean((curves.low <= truth) & (truth <= curves.high))


@pytest.fixture(scope="module")
def survey():
    """People with high values were sampled too rarely, and have weights that say so."""
    table = cohort(800, measures=3)
    table["w"] = np.where(table.y0 > 10.3 - 0.03 * table.age, 4, 1)
    table = table[table.index % table.w == 0][:400].reset_index(drop=True)
    return table.assign(site=table.index % 3, icv=1500 + 40 * table.y1 + table.index % 7)


def test_the_solver_takes_whole_weights_as_repeated_rows(survey):
    covariates = {"age": survey.age.to_numpy(), "site": survey.site.to_numpy()}
    variables = {"age": Numeric(20, 80, 19, 81, 50), "site": Factor(("a", "b", "c"), 0)}
    formulas = [parse_formula("s(age) + random(site)"), parse_formula("cs(age)"), [], []]
    structure, penalties = learn_structure(formulas, covariates, variables)
    smoothing, y = Smoothing(structure, penalties), survey[["y0"]].to_numpy() - 8.5

    def solved(rows, weights):
        design = Design(structure, take(covariates, rows))
        likelihood = Likelihood(FAMILIES["shasho"], design, smoothing, y[rows], weights, True)
        start = Start(np.zeros((1, structure.size)), smoothing.centre[None])
        return fit_likelihood(likelihood, start)

    rows = np.arange(400).repeat(survey.w)
    weighted = solved(np.arange(400), survey[["w"]].to_numpy(float))
    plain = solved(rows, np.ones((len(rows), 1), dtype=bool))
    assert weighted.converged.all()
    np.testing.assert_allclose(weighted.coefficients, plain.coefficients, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"method": "ols"}, 1e-8),
        ({"method": "ols", "outliers": 0.5}, 1e-8),
        ({"method": "ols", "head_size": "residual-within-site"}, 1e-8),
        ({"method": "ols", "harmonize": "combat"}, 0.02),
        ({"family": "bccg", "mu": "age + site", "sigma": "age"}, 2e-3),
        # These are smoothed or chosen for the effective size, and not for the sum of the weights.
        *(({"method": name}, 0.15) for name in ("auto", "mfp", "blr", "hbr")),
    ],
    ids=str,
)
def test_whole_weights_equal_repeated_rows(survey, options, tolerance):
    def medians(table, **more):
        model = centile.fit(table, measures="y*", **options, **more)
        return model.curves([50], AGES, measures="y0").value.to_numpy()

    expected = medians(repeated(survey))
    assert medians(survey, weights="w") == pytest.approx(expected, abs=tolerance)
    assert np.mean(expected - medians(survey, ignore="w")) > 0.2


def test_weights_reach_tied_measures_and_do_not_fail_the_fits_own_check(survey):
    excess = survey.y0 - 10 + 0.03 * survey.age
    table = survey.assign(marks=(2 * excess + 2).round().clip(0), lesion=excess.clip(0) * 100)
    options = {"measures": ["y0", "marks", "lesion"], "ignore": "marks"}
    model = centile.fit(table, weights="w", **options)
    assert set(model.summary().status) == {"ok"}
    ours, theirs, unweighted = (
        each.curves(range(10, 100, 10), AGES).groupby("measure").value.mean()
        for each in (
            model,
            centile.fit(repeated(table), **options),
            centile.fit(table.drop(columns="w"), **options),
        )
    )
    assert ((ours - theirs).abs() < (unweighted - theirs).abs() / 3).all()
    found = centile.evaluate(survey, measures="y0", weights="w", folds=3).metrics.iloc[0]
    assert abs(found.z_mean) < 0.1
    assert not found.flagged


def test_standard_errors_match_the_textbook_sandwich():
    table = cohort(3000, 2, twins=True).assign(w=lambda t: 1 + t.index % 5)
    table["y0"] += (table.y0 - 10 + 0.03 * table.age) * (table.age - 20) / 30
    x, w = np.column_stack([np.ones(len(table)), table.age]), table.w.to_numpy()
    bread = np.linalg.inv(x.T @ (w[:, None] * x))
    residuals = table.y0.to_numpy() - x @ bread @ x.T @ (w * table.y0.to_numpy())
    sums = pd.DataFrame(x * (w * residuals)[:, None]).groupby(table.kin).sum().to_numpy()
    at = np.column_stack([np.ones(len(AGES)), AGES])
    expected = np.sqrt(np.vecdot(at @ bread @ sums.T @ sums @ bread, at))
    curves = centile.fit(table, method="ols", weights="w", related="kin").curves([50], AGES)
    assert ((curves.high - curves.low) / 3.92).to_numpy() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "design", [{"size": 2, "twins": True}, {"size": 5, "gap": 0.1}, {"size": 5, "gap": 8}], ids=str
)
def test_bands_allow_for_twins_and_visits(design):
    table = cohort(120, measures=300, **design)
    table["site"], related = table.index // design["size"] % 3, design.get("twins") and "kin"
    assert 0.93 < coverage(centile.fit(table, method="ols", related=related), site="0") < 0.97
    strangers = centile.fit(table, method="ols", id="none", measures="y*")
    assert coverage(strangers, site="0") < 0.9


def test_copies_of_a_scan_change_nothing_however_many_there_are(survey):
    table = survey.drop(columns=["w", "icv"])
    copies = table.loc[table.index.repeat(1 + 4 * (table.y0 > 9))].reset_index(drop=True)
    once, often = (centile.fit(each, elapsed="none") for each in (table, copies))
    a, b = (model.curves([5, 50, 95], AGES, {"site": "1"}) for model in (once, often))
    assert b.value.to_numpy() == pytest.approx(a.value.to_numpy(), abs=0.06)
    assert np.mean((b.high - b.low) / (a.high - a.low)) == pytest.approx(1, abs=0.06)


def test_people_are_counted_and_not_scans():
    table = cohort(60, 5, measures=3, gap=0.5)
    table.loc[(table.id >= 30) & (table.index % 5 > 0), "y1"] = np.nan
    table.loc[table.id >= 8, "y2"] = np.nan
    model = centile.fit(table)
    assert (model.people, list(model.summary().n)) == (60, [60, 60, 8])
    assert list(model.summary().status) == ["ok", "ok", "too_few"]
    assert sum(model.submodels[0].demographics.ages) == 60
    assert "300 scans of 60 people" in model.info()
    # A person's weight is shared among the visits at which they have that measure.
    line = np.polyfit(
        *table.dropna(subset="y1")[["age", "y1"]].T.to_numpy(),
        1,
        w=table.dropna(subset="y1").groupby("id").y1.transform("size") ** -0.5,
    )
    found = centile.fit(table, method="ols", measures="y1").curves([50], AGES).value
    assert found.to_numpy() == pytest.approx(np.polyval(line, AGES))


@pytest.mark.parametrize("ages", [np.linspace(95, 96, 12), np.linspace(80, 102, 12)], ids=len)
def test_one_person_with_many_visits_supports_no_age(ages):
    table = cohort(200).assign(age=lambda t: 50 + t.age / 3)
    lone = pd.DataFrame({"id": 999, "age": ages, "y0": 7.2})
    for people, status in ((lone, "out_of_range"), (lone.assign(id=range(900, 912)), "ok")):
        model = centile.fit(pd.concat([table, people]), method="ols")
        assert model.score(lone[:1].assign(age=95.5)).status.item() == status


def test_a_few_people_with_many_visits_are_no_lump():
    table = cohort(150, 6, measures=3, gap=0.2)
    for people, lump in ((2, False), (14, True)):
        ill = table.assign(**{y: table[y] - 4 * (table.id < people) for y in ("y0", "y1", "y2")})
        model = centile.fit(ill)
        found = model.left_out[model.left_out.reason == "low_lump"]
        assert (found.row.nunique() > 70) if lump else found.empty
    assert "a lump of 14 people" in model.info()


def test_adapt_counts_each_control_once():
    model = centile.fit(cohort(600, measures=40), method="ols")

    def error(table, **options):
        sites = model.adapt(table.assign(site="new"), **options).sites.query(
            "site_adjustment == 'adapted'"
        )
        return sites.controls.max(), sites.shift_se.mean()

    visits, twins = cohort(30, 5, 40, gap=0.1, seed=1), cohort(30, 2, 40, twins=True, seed=1)
    _, alone = error(visits[::5])
    # The variance of a mean of k values that correlate at 0.8 is 0.8 + 0.2 / k.
    assert error(visits) == (30, pytest.approx(alone * 0.84**0.5, rel=0.05))
    assert error(twins, related="kin") == (60, pytest.approx(alone * 0.9**0.5, rel=0.05))
    heavy = visits[::5].assign(w=lambda t: np.where(t.y0 > 10 - 0.03 * t.age, 9, 1))
    shifts = (
        model.adapt(heavy, **o).sites["shift"][0] for o in ({"weights": "w"}, {"ignore": "w"})
    )
    assert np.subtract(*shifts) > 0.3


def test_families_stay_together_in_folds():
    table = cohort(120, 2, gap=1).assign(kin=lambda t: (t.id // 3).where(t.id < 90))
    table.loc[::2, "kin"] = np.nan  # One labelled visit is enough.
    options = Fit(table, related="kin")
    dataset = make_dataset(select_table(as_table(table), options), ["y0"])
    fold = pd.Series(assign_folds(dataset, 5, 0))
    assert fold.groupby(np.where(table.id < 90, table.id // 3, table.id)).nunique().max() == 1
    assert fold[table.id >= 90].nunique() == 5


def test_zero_and_missing_weights_drop_rows(survey):
    table = survey.assign(w=[0] * 20 + [np.nan] * 5 + [2.5] * 375)
    model = centile.fit(table, weights="w", method="ols")
    plain = centile.fit(survey[25:].drop(columns="w"), method="ols")
    assert (model.people, model.measures) == (375, plain.measures)
    pd.testing.assert_frame_equal(model.curves(), plain.curves())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": lambda t: t.w.mask(t.index == 3, -1)}, {"weights": "w"}, "negative.*row 3"),
        ({"w": 0}, {"weights": "w"}, "No row has a weight"),
        ({"w": "heavy"}, {"weights": "w"}, "must be numbers"),
        ({}, {"weights": "absent"}, "named in --weights"),
        ({}, {"weights": "w", "method": "gpr"}, "'gpr' takes no weights"),
        ({}, {"weights": "w", "method": "window-fixed"}, "takes no weights"),
        ({"kin": lambda t: t.id.where(t.id < 50, 0)}, {"related": "kin"}, "too many for one"),
    ],
)
def test_bad_weights_and_families_are_named(survey, change, options, message):
    with pytest.raises(centile.InputError, match=message):
        centile.fit(survey.assign(**change), **options)


def test_other_methods_take_one_visit_and_say_so(caplog):
    model = centile.fit(cohort(100, 3, gap=1), method="window-gaussian")
    assert (model.left_out.reason == "repeat_visit").sum() == 200
    assert "takes one visit of each person" in caplog.text


def test_a_family_column_is_suggested(caplog):
    caplog.set_level("INFO", "centile")
    centile.fit(cohort(50, 2, twins=True).rename(columns={"kin": "family_id"}), method="ols")
    assert "--related 'family_id'" in caplog.text
