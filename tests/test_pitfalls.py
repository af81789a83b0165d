"""What goes wrong in other tools. Each kind of fault is tried on every method."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import centile
from centile.families import FAMILIES
from centile.methods import METHODS

MEASURES = ["Left-Hippocampus", "Left-Thalamus", "Right-Amygdala"]
FIRST = MEASURES[0]
SPECS = {name: {"method": name} for name in METHODS} | {
    "thalamic-multivariate": {"method": "thalamic-multivariate", "covariates": ["icv"]},
    "formulas": {"family": "bccg", "mu": "sex + cs(age) + site", "sigma": "age"},
    "by sex": {"by": "sex"},
    "combat": {"method": "ols", "harmonize": "combat"},
}


@pytest.fixture(scope="module", params=SPECS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fit(name):
    def fit(table, **options):
        return centile.fit(table, **{"measures": MEASURES, **SPECS[name], **options})

    return fit


@pytest.fixture(scope="module")
def model(fit, cohort):
    return fit(cohort)


@pytest.fixture
def with_covariates(name):
    if name.startswith("window"):
        pytest.skip("windows take no covariates")


@pytest.fixture
def measures_apart(name):
    if name == "combat":
        pytest.skip("ComBat pools the measures")


def test_held_out_z_is_calibrated(fit):
    rng, n = np.random.default_rng(4), 12_000
    people = centile.synthetic_cohort(n, 5, 0)
    shift = people.site.str[-1].astype(int) % 2 * 0.2 + 0.5 * (people.sex == "M")
    table = people.assign(
        **{m: 20 - people.age / 40 + shift + rng.normal(size=n) for m in MEASURES}
    )
    z = fit(table[::2]).score(table[1::2]).z.dropna()
    assert len(z) > 0.99 * 3 * n / 2
    assert abs(z.mean()) < 0.05
    assert z.std() == pytest.approx(1, abs=0.04)
    assert 0.018 < (z < -1.96).mean() < 0.033
    assert 0.018 < (z > 1.96).mean() < 0.033


def test_curves_scores_and_density_agree(model):
    curves = model.curves(
        [0.3, 1.5, 7, 52, 93, 99.6], [30, 61.5], {"site": "site01"}, measures=FIRST
    )
    scores = model.score(curves.rename(columns={"value": FIRST}), guards=False)
    assert_same(scores.centile, curves.centile, 1e-6)
    assert ((curves.low < curves.value) & (curves.value < curves.high)).all()
    assert scores.centile.between(scores.centile_low, scores.centile_high).all()
    nudged = model.score(curves.assign(**{FIRST: curves.value + 1e-4}), guards=False)
    slope = (nudged.centile - scores.centile) / 100 / 1e-4
    np.testing.assert_allclose(slope, np.exp(scores.log_density), rtol=1e-4)


def test_saving_changes_nothing(model, cohort, tmp_path):
    model.save(tmp_path / "m")
    again = centile.load(tmp_path / "m")
    assert_frame_equal(again.score(cohort), model.score(cohort), check_exact=True)
    assert_frame_equal(again.summary(), model.summary())
    assert set(again.summary().status) == {"ok"}
    assert again.summary().deviance.sum() == pytest.approx(
        -2 * model.score(cohort).log_density.sum(), rel=0.005
    )
    assert again.info() == model.info()


def test_every_method_orders_far_values(model, cohort):
    y = cohort[FIRST]
    values = np.sort(y.mean() + y.std() * np.array([-1000, -40, -10, -4, 10, 40, 1000]))
    people = cohort.loc[[5] * 7].assign(**{FIRST: values})
    guarded = model.score(people, measures=FIRST).status
    assert set(guarded[[0, 1, 5, 6]]) <= {"implausible", "out_of_support"}
    assert set(guarded[[3, 4]]) == {"ok"}
    scores = model.score(people, measures=FIRST, guards=False)
    assert set(scores.status[values > 0]) == {"ok"}
    assert set(scores.status) <= {"ok", "out_of_support"}
    assert (np.diff(scores.query("status == 'ok'").z) > 0).all()


def z_of(model, table, **options):
    return model.score(table, **options).pivot(index="row", columns="measure", values="z")


def assert_same(left, right, atol=1e-7):
    np.testing.assert_allclose(left, right, atol=atol, rtol=0)
    assert np.isfinite(np.asarray(left)).any()


def with_cells(table, column, rows, values):
    changed = table.astype({column: object}) if isinstance(values, str) else table.copy()
    changed.loc[rows, column] = values
    return changed


def test_columns_match_by_name(model, cohort):
    other = cohort.iloc[:, ::-1].assign(extra=1.0).drop(columns=FIRST).rename(columns=str.upper)
    assert_same(z_of(model, other), z_of(model, cohort).drop(columns=FIRST))


def test_sex_words_are_one_coding(model, cohort):
    worded = cohort.assign(sex=cohort.sex.map({"F": "female", "M": " Male"}))
    assert_same(z_of(model, worded), z_of(model, cohort))


def test_other_sex_codes_must_be_declared(fit, model, cohort):
    one_two = cohort.assign(sex=cohort.sex.map({"M": 1, "F": 2}))
    zero_one = fit(cohort.assign(sex=cohort.sex.map({"M": 1, "F": 0})))
    for fitted in (model, zero_one):
        with pytest.raises(centile.InputError, match=r"'sex' has the codes 1, 2.*--sex-codes"):
            fitted.score(one_two)
    with pytest.raises(centile.InputError, match="no sex column"):
        model.score(cohort.drop(columns="sex"))
    assert_same(z_of(model, one_two, sex_codes={1: "M", 2: "F"}), z_of(model, cohort))
    assert_same(z_of(fit(one_two, sex_codes="1=m,2=f"), cohort), z_of(model, cohort))


def test_a_stray_sex_code_loses_only_its_row(fit, model, cohort):
    stray = with_cells(cohort, "sex", [4], "unknown")
    assert set(model.score(stray).query("status != 'ok'").row) == {4}
    assert set(fit(stray).summary().n) == {len(cohort) - 1}


def test_swapped_sex_codes_are_stopped(fit, cohort):
    coded = cohort.assign(sex=(cohort.sex == "M").astype(int))
    model, swapped = fit(coded), coded.assign(sex=1 - coded.sex).head(200)
    with pytest.raises(centile.InputError, match=r"seem swapped.*0=1,1=0"):
        model.score(swapped)
    assert_same(z_of(model, swapped, sex_codes="0=1,1=0"), z_of(model, coded.head(200)))
    atrophied = coded.assign(**{name: coded[name] * 0.85 for name in MEASURES})
    assert (model.score(atrophied).status == "ok").all()
    for table in (atrophied[atrophied.sex == 1], *(coded[k::60] for k in range(30))):
        # Such a table may be too small to check, but is never called swapped.
        try:
            assert (model.score(table).status == "ok").all()
        except centile.InputError as error:
            assert "to check them" in str(error)


@pytest.mark.parametrize("factor", [1e-4, 1e6])
def test_units_do_not_matter(fit, model, cohort, factor):
    scaled = cohort.assign(**{name: cohort[name] * factor for name in MEASURES})
    scores, expected = fit(scaled).score(scaled), model.score(cohort)
    assert_same(scores.z, expected.z, 1e-7)
    assert_same(scores.log_density + np.log(factor), expected.log_density, 1e-6)


@pytest.mark.parametrize("rows", [1, 900])
def test_other_units_are_named(fit, model, cohort, rows):
    some = cohort[cohort.age > 15].head(rows)
    with pytest.raises(centile.InputError, match="cm3"):
        model.score(some.assign(**{name: some[name] / 1000 for name in MEASURES}))
    with pytest.raises(centile.InputError, match="months"):
        model.score(some.assign(age=some.age * 12))


def test_a_covariate_in_another_unit_is_named(fit, cohort, with_covariates):
    with pytest.raises(centile.InputError, match=r"icv.*cm3"):
        fit(cohort, covariates=["icv"]).score(cohort.assign(icv=cohort.icv / 1000))


def test_no_extrapolation(fit, cohort):
    adults = cohort[cohort.age.between(20, 60)]
    model = fit(adults)
    scores = model.score(adults.head(4).assign(age=[5, 95, 60.5, 40]), measures=FIRST)
    assert list(scores.status) == ["out_of_range", "out_of_range", "ok", "ok"]
    assert list(scores.z.isna()) == [True, True, False, False]
    assert list(model.curves([50], [5, 40], {"sex": "F"}, measures=FIRST).value.isna()) == [1, 0]


def test_a_measure_is_not_extrapolated_past_its_own_values(fit, cohort):
    absent = (cohort.age > 50) | (cohort.site == "site01")
    scores = fit(with_cells(cohort, FIRST, absent, np.nan)).score(cohort)
    status = scores.pivot(index="row", columns="measure", values="status")
    assert set(status[FIRST][cohort.age > 54]) <= {"out_of_range", "new_site"}
    assert set(status[FIRST][(cohort.site == "site01") & (cohort.age < 45)]) <= {"new_site"}
    assert set(status[FIRST][~absent]) == set(status[MEASURES[1]]) == {"ok"}


def test_sites_match_by_name_in_any_type(fit, cohort):
    numbered = cohort.assign(site=cohort.site.str[-1].astype(int) * 5)
    model = fit(numbered)
    expected = z_of(model, numbered)
    some = numbered[numbered.site > 5].sort_values("site", ascending=False)
    for kind in (int, float, str, "category"):
        assert_same(z_of(model, some.astype({"site": kind})), expected.loc[some.index])
    assert_same(z_of(model, numbered[7:8]), expected[7:8])


def test_an_unseen_site_gets_no_score(model, cohort, caplog):
    scores = model.score(with_cells(cohort, "site", [0], "elsewhere"))
    assert set(scores.query("row == 0").status) == {"new_site"}
    assert list(scores.z.isna()) == list(scores.row == 0)
    assert "elsewhere" in caplog.text


def test_thin_designs_fit(fit, cohort):
    lone = with_cells(cohort, "site", [0], "lone")
    one_sex_site = cohort[(cohort.site != "site02") | (cohort.sex == "F")]
    for table in (lone, one_sex_site, cohort.assign(site="a"), cohort[cohort.sex == "M"]):
        assert z_of(fit(table), table).std().between(0.93, 1.05).all()
    scores = fit(cohort[cohort.sex == "M"]).score(cohort[cohort.age.between(20, 70)])
    assert set(scores.status) == {"ok", "new_sex"}


def test_degenerate_measures_spoil_nothing(fit, model, cohort):
    odd = {
        "constant": np.full(len(cohort), 2.5),
        "mostly_constant": np.where(np.arange(len(cohort)) % 10, 1.0, cohort[FIRST]),
        "constant_within_site": cohort.site.str[-1].astype(int) * 0.37 + 1,
        "too_few": np.nan,
    }
    table = cohort.assign(**odd, zero=0.0)
    wider = fit(table, measures=[*MEASURES, *odd, "zero"])
    status = wider.summary().set_index("measure").status
    assert list(status[list(odd)]) == list(odd)
    assert status["zero"] != "ok"
    assert_same(z_of(wider, table)[MEASURES], z_of(model, cohort))
    assert z_of(wider, table)[[*odd, "zero"]].isna().all(axis=None)


def test_a_copy_of_a_covariate_is_not_fitted(name, fit, cohort, with_covariates, monkeypatch):
    # The solver is slow to give up on it, and slowest with BCT.
    monkeypatch.setattr("centile.solver.newton.MAX_PASSES", 30)
    table = cohort.assign(copy=cohort.icv / 1000)[:: 6 if name.startswith("bct") else 1]
    model = fit(table, measures=["copy", FIRST], covariates="icv")
    assert list(model.summary().status == "ok") == [False, True]


@pytest.mark.parametrize("cell", [np.nan, "", "NA", "n/a", -9999, np.inf, "failed"])
def test_signs_of_a_missing_cell(cohort, cell):
    holed = with_cells(cohort, FIRST, [3], cell)
    scores = centile.fit(holed).score(holed).query("status != 'ok'")
    assert scores[["row", "measure", "status"]].values.tolist() == [[3, FIRST, "missing"]]


def test_a_missing_cell_loses_only_itself(fit, model, cohort, measures_apart):
    holed = with_cells(cohort, FIRST, [3], np.nan)
    refitted = fit(holed)
    scores = refitted.score(holed)
    assert scores.query("status != 'ok'")[["row", "measure", "status"]].values.tolist() == [
        [3, FIRST, "missing"]
    ]
    assert_same(z_of(refitted, holed)[MEASURES[1:]], z_of(model, cohort)[MEASURES[1:]])
    assert_same(z_of(refitted, cohort)[FIRST], z_of(fit(cohort.drop(3)), cohort)[FIRST], 0.003)


@pytest.fixture(scope="module")
def z_without_row_3(fit, cohort):
    return z_of(fit(cohort.drop(3)), cohort)


@pytest.mark.parametrize("age", [np.nan, 999])
def test_a_missing_age_loses_only_its_row(fit, cohort, age, z_without_row_3):
    holed = with_cells(cohort, "age", [3], age)
    model = fit(holed)
    assert_same(z_of(model, cohort), z_without_row_3)
    assert set(model.score(holed).query("status != 'ok'").row) == {3}


@pytest.mark.parametrize(
    ("column", "value"), [(FIRST, 0), (FIRST, -50), (FIRST, 4e9), ("icv", 12_160)]
)
def test_gross_errors_barely_move_the_default_model(cohort, column, value, caplog):
    options = {"measures": FIRST, "covariates": ["icv"]}
    clean = centile.fit(cohort.drop([3, 40, 500]), **options)
    dirty = centile.fit(with_cells(cohort, column, [3, 40, 500], value), **options)
    assert_same(z_of(dirty, cohort), z_of(clean, cohort), 0.02)
    assert list(dirty.left_out.row) == [3, 40, 500]
    assert set(dirty.left_out.column) == {column}
    assert cohort.id[40] in caplog.text


def test_a_site_of_placeholder_zeros_is_left_out(cohort):
    zeroed = cohort.site == cohort.site.value_counts().index[-1]
    model = centile.fit(with_cells(cohort, FIRST, zeroed, 0.0), measures=FIRST)
    assert set(model.left_out.row) == set(np.flatnonzero(zeroed))
    assert z_of(model, cohort[~zeroed])[FIRST].std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("family", ["bccg", "bct", "bcpe", "gg"])
def test_values_outside_a_familys_support_are_named(cohort, family, caplog):
    table = with_cells(cohort, FIRST, [3, 9], [0, -2])
    model = centile.fit(table, measures=FIRST, family=family)
    assert list(model.left_out.row) == [3, 9]
    assert cohort.id[9] in caplog.text
    assert list(model.score(table).query("status == 'out_of_support'").row) == [3, 9]


def test_redundant_columns_change_nothing(fit, cohort, with_covariates):
    table = cohort.assign(field=np.where(cohort.site < "site03", 1.5, 3.0), twice=2 * cohort.icv)
    both, one = fit(table, covariates=["icv", "twice", "field"]), fit(table, covariates=["icv"])
    assert_same(z_of(both, table), z_of(one, table))


def test_a_line_beside_a_smooth_changes_nothing(cohort):
    both, one = (centile.fit(cohort, measures=FIRST, mu=mu) for mu in ("age + s(age)", "s(age)"))
    assert_same(z_of(both, cohort), z_of(one, cohort))


@pytest.mark.parametrize("family", [None, "log", *FAMILIES])
def test_far_tails_are_finite_and_ordered(cohort, family):
    y = np.exp(cohort[FIRST] / 600) if family == "log" else cohort[FIRST]
    y = y / y.mean() / 20 if family == "beta" else y
    table = cohort.assign(y=y)
    model = centile.fit(table, measures="y", family=None if family == "log" else family)
    assert (model.summary().scale[0] == "log") == (family == "log")
    values = np.sort([0, *(y.mean() + y.std() * np.array([-1000, -40, -10, -3.5, 10, 40, 1000]))])
    scores = model.score(table.loc[[5] * len(values)].assign(y=values), guards=False)
    impossible = (values <= 0) & (family in ("bccg", "bct", "bcpe", "gg", "beta"))
    impossible |= (values >= 1) & (family == "beta")
    assert list(scores.status) == list(np.where(impossible, "out_of_support", "ok"))
    scores = scores[~impossible]
    assert np.isfinite(scores.select_dtypes("number")).all(axis=None)
    assert (np.diff(scores.z) > 0).all()
    assert scores.centile.between(scores.centile_low, scores.centile_high).all()
    assert scores.p_above.iloc[-1] > 0.999


def test_row_order_changes_nothing(fit, model, cohort):
    assert_same(z_of(fit(cohort.sample(frac=1, random_state=0)), cohort), z_of(model, cohort), 1e-7)


def test_other_measures_change_nothing(fit, model, cohort, measures_apart):
    assert_same(z_of(fit(cohort, measures=FIRST), cohort), z_of(model, cohort)[[FIRST]], 1e-7)


def test_workers_change_nothing(fit, monkeypatch):
    monkeypatch.setattr("centile.solver.design.BLOCK_CELLS", 1)
    monkeypatch.setattr("centile.solver.design.FITTING_CELLS", 1)
    wide = centile.synthetic_cohort(900, 6, 9)
    one, two = (fit(wide, measures="region*", workers=k).score(wide, workers=k) for k in (1, 2))
    assert_frame_equal(one, two, check_exact=True)


def test_points_under_a_drawn_centile_are_those_with_that_z(fit, cohort):
    offset = cohort.assign(**{FIRST: cohort[FIRST] + 900 * (cohort.site < "site03")})
    model = fit(offset)
    scores = model.score(offset, measures=FIRST)
    for axes, sex in zip(model.plot(FIRST, offset).axes, "FM", strict=True):
        (fifth,) = (line for line in axes.lines if line.get_label() == "5")
        age, value = np.asarray(axes.collections[-1].get_offsets()).T
        under = value < np.interp(age, *fifth.get_data())
        assert list(under) == list(scores.centile[offset.sex == sex] < 5)
        assert under.any()


def test_ids_are_kept_as_typed(model, cohort, tmp_path):
    ids = ["004", "4", "004", "NA", "1e3", "=1+1"]
    centile.write(cohort.head(6).assign(id=ids), tmp_path / "people.csv")
    assert "'=1+1" in (tmp_path / "people.csv").read_text()
    scores = model.score(tmp_path / "people.csv", measures=FIRST)
    assert list(scores.id) == ids
    assert_same(scores.z, z_of(model, cohort)[FIRST][:6])


def test_a_saved_model_holds_no_ones_data(cohort, tmp_path):
    table = with_cells(cohort, "site", [0, 1], "pair")
    table.loc[[0, 1], ["age", "icv"]] = [[3.137, 1_234_567], [93.719, 2_012_345]]
    centile.fit(table, covariates=["icv"]).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        text = archive.read("model.json").decode()
    arrays = {name: a for name, a in np.load(tmp_path / "model").items() if name != "model.json"}
    stored = []
    json.loads(text, parse_float=lambda number: stored.append(float(number)))
    stored = np.concatenate([stored, *(a.ravel() for a in arrays.values() if a.dtype.kind == "f")])
    assert not np.isin(table.loc[[0, 1], ["age", "icv", *MEASURES]].to_numpy(), stored).any()
    assert "synthetic-" not in text
    assert str(tmp_path) not in text
    assert not any(len(table) in array.shape for array in arrays.values())


def test_a_tiny_sites_covariance_says_nothing_of_its_people(cohort):
    table = with_cells(with_cells(cohort, "site", [0], "a"), "site", [1], "b")
    table.loc[[0, 1], ["age", "sex"]] = [[10.0, "F"], [80.0, "M"]]
    covariance = centile.fit(table).submodels[0].strata[0].norm.estimates.covariance
    assert_same(covariance.coupling[:, 0], covariance.coupling[:, 1])
    assert_same(covariance.conditional[..., 0], covariance.conditional[..., 1])


def test_library_calls_have_no_side_effects(tmp_path):
    script = """
import matplotlib, numpy as np, sys
matplotlib.use("agg")
style, state = dict(matplotlib.rcParams), np.random.get_state()[1].copy()
import centile
table = centile.synthetic_cohort(200, 3, 2)
table.loc[0, "region0"] = -9999
before = table.copy()
model = centile.fit(table)
model.score(table), model.curves(), model.summary(), model.plot("region0", table)
assert table.equals(before) and style == dict(matplotlib.rcParams)
assert (state == np.random.get_state()[1]).all() and "matplotlib.pyplot" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, b"", []), done.stderr


def test_an_empty_or_ageless_table_is_refused(cohort):
    for table, cause in [
        (cohort.head(0), "no rows"),
        (cohort.drop(columns="age"), "no age column"),
        (cohort.assign(age="20-25"), "not ranges"),
        (cohort[["id", "age"]], "no numeric column"),
        (pd.concat([cohort, cohort.age], axis=1), "age"),
    ]:
        with pytest.raises(centile.InputError, match=cause):
            centile.fit(table)


def test_one_site_in_another_unit_is_named(model, cohort):
    factor = np.where(cohort.site == "site03", 1e-3, 1)
    mixed = cohort.assign(**{FIRST: cohort[FIRST] * factor})
    scores = model.score(mixed)
    assert (scores.status == "implausible").equals(
        (scores.site == "site03") & (scores.measure == FIRST)
    )
    assert "cm3" in centile.notes_of(scores)[-1].text
    assert (model.score(mixed, guards=False).status == "ok").all()


def test_infants_and_failed_scans_are_not_taken_for_other_units():
    rng, age = np.random.default_rng(0), np.linspace(0, 9, 3000) ** 2
    noise = rng.normal(1, 0.05, (8, 3000))
    table = pd.DataFrame((noise * (500 - 480 * np.exp(-age / 2))).T).add_prefix("y").assign(age=age)
    model = centile.fit(table)
    assert model.score(table.head(20)).z.abs().max() < 4
    failed = table.tail(1).assign(y0=50, y1=50, y2=50)
    assert list(model.score(failed).z < -5) == [True] * 3 + [False] * 5


def test_a_sexs_own_curve_is_not_extrapolated(cohort):
    reference = cohort[(cohort.sex == "F") | (cohort.age < 40)]
    old = cohort[cohort.age.between(60, 80)]
    separate = centile.fit(reference, measures=FIRST, mu="poly(age, 3, by=sex)").score(old)
    assert list(separate.status) == list(np.where(old.sex == "F", "ok", "out_of_range"))


def test_a_site_level_covariate_stays_where_site_is_absent(cohort):
    low = cohort.site < "site03"
    table = cohort.assign(field=np.where(low, 1.5, 3), y=cohort[FIRST] + 2000 * low)
    z = centile.fit(table, measures="y", mu="s(age) + field", sigma="site").score(table).z
    assert abs(z[low].mean()) < 0.15
