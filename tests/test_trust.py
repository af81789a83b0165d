"""A status of ok means that the score can be used. All data here are synthetic."""

import io

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import centile
from centile.data.strays import real_range
from centile.terms.support import isolated

HIPPOCAMPUS, VENTRICLE, THICKNESS = (
    "Left-Hippocampus",
    "Left-Lateral-Ventricle",
    "lh_cuneus_thickness",
)


def people(ages, seed=0, shift=0.0, **columns):
    rng, n = np.random.default_rng(seed), len(ages)
    decline = ((np.asarray(ages) - 20) / 40) ** 2
    return pd.DataFrame(
        {
            "age": ages,
            HIPPOCAMPUS: 4100 + 300 * (shift - decline + rng.normal(size=n)),
            VENTRICLE: 7000 * np.exp(0.3 * decline + 0.4 * rng.normal(size=n)),
            THICKNESS: 2.2 + 0.12 * (shift - decline + rng.normal(size=n)),
            **columns,
        }
    )


def between(low, high, n, seed=1):
    return np.random.default_rng(seed).uniform(low, high, n)


def statuses(model, table, **options):
    return model.score(table, **options).pivot(index="row", columns="measure", values="status")


@pytest.fixture(scope="module")
def model():
    return centile.fit(people(between(20, 80, 500)))


@pytest.mark.parametrize("method", ["auto", "ols", "window-share"])
@pytest.mark.parametrize("strays", [[91], [52], [77, 78, 79]])
def test_stray_ages_support_nobody(method, strays):
    model = centile.fit(people(np.append(between(20, 38, 450), strays)), method=method)
    old = people(np.linspace(45, max(strays), 30))
    assert set(model.score(old).status) == {"out_of_range"}
    assert set(model.score(people(between(20.5, 37.5, 99), 2)).status) == {"ok"}
    curves = model.curves([50], [30, 50]).groupby("age").value.count()
    assert curves.tolist() == [3, 0]


def test_a_gap_is_not_bridged_but_a_study_s_waves_are():
    model = centile.fit(people(np.append(between(18, 30, 200), between(68, 85, 200))))
    found = statuses(model, people([25, 45, 55, 75]))[HIPPOCAMPUS]
    assert found.tolist() == ["ok", "out_of_range", "out_of_range", "ok"]
    waves = centile.fit(people(np.resize([10.0, 12, 14], 300)))
    assert set(waves.score(people([10.6, 11, 13])).status) == {"ok"}
    children = centile.fit(people(np.append(between(0.1, 2, 200), between(16, 80, 400))))
    assert set(children.score(people([6, 9])).status) == {"out_of_range"}


def test_support_is_of_each_measure_and_covariate():
    table = people(between(20, 80, 600), dose=np.append(between(0, 1, 597, 5), [4, 4.1, 4.2]))
    table.loc[table.age.between(35, 65), THICKNESS] = np.nan
    model = centile.fit(table, covariates="dose", method="ols", measures=[HIPPOCAMPUS, THICKNESS])
    found = statuses(model, people([25, 50, 25], dose=[0.5, 0.5, 3]))
    assert (found == "ok").to_numpy().tolist() == [[True, True], [True, False], [False, False]]


@pytest.mark.parametrize("n", [20, 70, 300, 3000])
def test_ordinary_samples_have_few_isolated_people(n):
    rng, shape = np.random.default_rng(n), (100, n)
    for ages in (rng.uniform(20, 80, shape), rng.normal(60, 7, shape), 18 + rng.gamma(2, 6, shape)):
        assert np.mean([isolated(sample, is_age=True) for sample in ages]) < 0.01


def at_sites(spans, n, seed):
    parts = (
        people(between(*span, n, seed + k), seed + k, shift=k - 1.0, site=f"s{k}")
        for k, span in enumerate(spans)
    )
    return pd.concat(parts, ignore_index=True)


def test_age_is_told_from_site_only_where_sites_share_ages():
    old = people(between(66, 72, 400), 9, shift=-1, site="s0")
    apart = centile.fit(reference := at_sites([(21, 27), (42, 48), (66, 72)], 140, 0))
    assert set(apart.score(old).status) == {"out_of_range"}
    assert (apart.score(reference).status == "ok").all()
    assert apart.curves([50], [70], {"site": "s0"}).value.isna().all()
    adapted = apart.adapt(people(between(21, 27, 20), 5, site="new"))
    adapted.save(file := io.BytesIO())
    found = statuses(centile.load(file), people([24, 70], site="new"))
    assert found[HIPPOCAMPUS].tolist() == ["ok", "out_of_range"]
    z = centile.fit(at_sites([(21, 50), (30, 65), (45, 73)], 140, 0)).score(old).z
    assert z.notna().all()
    assert (z < -1.96).mean() < 0.06


def test_a_tiny_site_s_limits_do_not_give_its_ages_away():
    table = at_sites([(21, 27), (42, 48), (66, 72)], 100, 0)
    table.loc[:1, "site"], table.loc[298:, "site"] = "young", "old"
    model = centile.fit(table)
    limits = model.submodels[0].site_ages.limits
    assert limits["young"] == limits["old"]
    assert set(model.score(people([70], site="young")).status) == {"out_of_range"}
    assert set(model.score(model.sample(300).dropna()).status) == {"ok"}


def test_each_sex_needs_its_own_people():
    table = people(between(20, 80, 600), sex=np.resize([*"FM"], 600))
    new = people([30, 72, 72], sex=[*"MMF"])
    young_men = centile.fit(table[(table.sex == "F") | (table.age < 35)])
    assert statuses(young_men, new)[THICKNESS].tolist() == ["ok", "out_of_range", "ok"]
    one_man = centile.fit(table[(table.sex == "F") | (table.index == 1)])
    assert statuses(one_man, new)[THICKNESS].tolist() == ["new_sex", "new_sex", "ok"]


@pytest.mark.parametrize("method", ["auto", "mfp"])
def test_bad_cells_in_a_reference_spoil_neither_its_fit_nor_its_guard(method):
    table = people(between(20, 80, 200))
    spoilt = table.copy()
    spoilt.loc[:9, HIPPOCAMPUS] = [0, 0, 0, -1, -99, 4.1, 3.9, 4.0, 41_000, 4e6]
    model = centile.fit(spoilt, method=method, measures=[HIPPOCAMPUS, THICKNESS])
    assert model.left_out.query("reason == 'implausible'").row.tolist() == list(range(10))
    found = model.score(spoilt, measures=HIPPOCAMPUS)
    assert set(found.status[:10]) == {"implausible"}
    clean = centile.fit(table[10:], method=method, measures=HIPPOCAMPUS)
    assert_allclose(found.z[10:], clean.score(table[10:]).z, atol=0.05)


def test_a_filler_is_not_made_to_look_real():
    table = centile.synthetic_cohort(300, 3, ["Left-Thalamus", "Right-Thalamus", "Left-Amygdala"])
    model = centile.fit(table, laterality=True, bilateral=True)
    table.loc[:2, "Left-Thalamus"] = [0, -99, 7.1]
    assert centile.harmonize(table)["Left-Thalamus"][:3].tolist() == [0, -99, 7.1]
    assert (
        model.score(table, measures=["LI*", "Sum*"]).z.isna().tolist() == [True] * 6 + [False] * 594
    )


def test_an_older_file_gets_its_gaps_from_its_bands_of_age():
    model = centile.fit(people(np.append(between(18, 30, 200), between(72, 85, 200))))
    vars(model.submodels[0].strata[0].statistics.coverage)["thin"] = np.zeros((3, 0))
    model.save(file := io.BytesIO())
    found = statuses(centile.load(file), people([25, 50, 80]))
    assert found[THICKNESS].tolist() == ["ok", "out_of_range", "ok"]


def test_a_fractional_polynomial_is_not_followed_past_its_data():
    rng = np.random.default_rng(3)
    table = people(between(20, 80, 400), euler=-np.round(rng.gamma(6, 15, 400)))
    worst = table.euler.idxmin()
    table.loc[worst, THICKNESS] -= 0.7
    model = centile.fit(table, method="mfp", covariates="euler", measures=THICKNESS)
    scores = model.score(people([40] * 30, euler=table.euler[worst] - np.linspace(0, 15, 30)))
    assert (scores.status == "out_of_range").any()
    assert (scores.expected.dropna() > 1.2).all()


@pytest.mark.parametrize("recipe", ["centilebrain", "thalamic-multivariate"])
def test_a_gross_head_size_is_left_out_of_a_recipe(recipe):
    table = centile.synthetic_cohort(400, 3, ["Left-Thalamus", "Right-Thalamus"])
    model = centile.fit(table.assign(icv=table.icv.mask(table.index == 7, 13_000)), recipe=recipe)
    assert model.left_out.query("reason == 'gross_covariate'").row.tolist() == [7]
    clean = centile.fit(table.drop(7), recipe=recipe)
    assert_allclose(model.score(table).z, clean.score(table).z, atol=1e-6)


@pytest.mark.parametrize(
    ("measure", "real", "unreal"),
    [
        (HIPPOCAMPUS, [2000, 1200, 6000], [0, -1, -99, 4.1, 410, 41_000, 4.1e6, 9999]),
        (VENTRICLE, [900, 38_000, 150_000], [0, -1, 7.2, 7.2e6]),
        (THICKNESS, [1.0, 4.0], [0, -9, 0.22, 22, 2200, 99]),
    ],
)
def test_disease_is_scored_and_nonsense_is_not(model, measure, real, unreal):
    table = people([40.0] * (len(real) + len(unreal))).assign(**{measure: real + unreal})
    scores = model.score(table)
    own = scores[scores.measure == measure]
    assert own.status.tolist() == ["ok"] * len(real) + ["implausible"] * len(unreal)
    assert own.z.isna().tolist() == [False] * len(real) + [True] * len(unreal)
    assert own.expected.notna().all()
    assert set(scores.status[scores.measure != measure]) == {"ok"}
    assert measure in centile.notes_of(scores)[-1].text


def test_measures_with_unknown_names_are_judged_by_their_reference():
    rng, n = np.random.default_rng(0), 400
    columns = {
        "roi": rng.normal(900, 90, n),
        "memory": rng.normal(50, 5, n).round(),
        "balance": rng.normal(0, 1, n),
    }
    model = centile.fit(pd.DataFrame(columns).assign(age=between(20, 80, n)))
    table = pd.DataFrame({"roi": [4500, 0, 0.9], "memory": [0, 4, -99], "balance": [-7, 0, -99]})
    found = statuses(model, table.assign(age=50))[list(columns)] == "implausible"
    assert found.to_numpy().tolist() == [[False] * 3, [True, False, False], [True] * 3]


def test_a_whole_table_in_another_unit_still_stops(model):
    table = people(between(30, 60, 8))
    with pytest.raises(centile.InputError, match="cm3"):
        model.score(table[["age", HIPPOCAMPUS, VENTRICLE]] / [1, 1000, 1000])


def test_an_image_is_judged_whole(tmp_path):
    rng = np.random.default_rng(0)

    def scans(name, factors):
        paths = [str(tmp_path / f"{name}{k}.nii") for k in range(len(factors))]
        for path, factor in zip(paths, factors, strict=True):
            nib.save(nib.Nifti1Image(factor * rng.normal(2.5, 0.2, (3, 3, 3)), np.eye(4)), path)
        return pd.DataFrame({"image": paths, "age": between(30, 60, len(paths))})

    model = centile.fit(scans("c", [1] * 50), images="image", workers=1)
    lesion = np.arange(27).reshape(3, 3, 3) > 8
    found = model.score(
        scans("p", [1, 0.6, lesion, 0, 1000, 0.1]).assign(age=45), output=tmp_path / "z"
    )
    assert found.status.tolist() == ["ok"] * 3 + ["implausible"] * 3
    assert found.voxels.tolist() == [27] * 3 + [0] * 3
    assert len(list((tmp_path / "z").glob("*.nii*"))) == 3


def test_each_row_says_how_its_site_was_treated():
    model = centile.fit(people(between(20, 80, 300), site=np.resize([*"ABC"], 300)))
    model = model.adapt(people(between(25, 75, 9), site="D"))
    table = people([40, 40, 40], site=[*"ADE"])
    for rule in ("population", "average", None):
        scores = model.score(table, new_sites=rule, measures=THICKNESS)
        assert scores.site_adjustment.tolist() == ["fitted", "adapted", rule or "none"]
    assert set(model.curves().site_adjustment) == {"average"}
    assert set(model.curves(at={"site": "D"}).site_adjustment) == {"adapted"}


def test_a_named_site_is_new_to_a_reference_that_had_none(model):
    table = people([40.0, 50], site="Oslo")
    assert set(model.score(table).status) == {"new_site"}
    plain = model.score(table, site="none")
    assert set(zip(plain.status, plain.site_adjustment, strict=True)) == {("ok", "none")}
    assert (model.score(table, new_sites="population").z.abs() < plain.z.abs()).all()
    reference = people(between(20, 80, 200), site=np.resize([*"AB"], 200))
    assert set(centile.fit(reference, site="none").score(table).status) == {"ok"}
    pooled = centile.fit(reference, mu="s(age)", family="normal")
    assert statuses(pooled, table.assign(site=["A", "Oslo"]))[THICKNESS].tolist() == [
        "ok",
        "new_site",
    ]


def test_an_adapted_model_does_not_fall_back_or_replace_a_site(model):
    first, second = (people(between(25, 75, 30), k, shift) for k, shift in ((1, -1.5), (2, 1.5)))
    with pytest.raises(centile.InputError, match="--set site=Oslo"):
        model.adapt(first, set={"site": "Oslo"}).score(first)
    local = model.adapt(first)
    with pytest.raises(centile.InputError, match="already has the site 'local'"):
        local.adapt(second)
    assert_allclose(
        local.adapt(second, set={"site": "Bergen"}).score(first).z, local.score(first).z
    )
    replaced = local.adapt(second, set={"site": "local"})
    assert abs(replaced.score(second, measures=THICKNESS).z.mean()) < 0.2


@pytest.mark.parametrize("options", [{}, {"method": "lms"}, {"method": "window-share"}])
def test_the_normal_range_is_where_the_thresholds_are(options):
    model = centile.fit(people(between(20, 80, 300)), measures=VENTRICLE, **options)
    table = people([30, 55, 70, 99])
    scores = model.score(table, threshold=(5, 90))
    assert scores.expected.isna().tolist() == [False, False, False, True]
    for column, level in {"normal_low": 5, "expected": 50, "normal_high": 90}.items():
        again = model.score(table.assign(**{VENTRICLE: scores[column]}))
        assert_allclose(again.centile[:3], level, atol=1e-6)


def test_counts_are_of_those_who_had_the_measure(tmp_path):
    table = people(between(20, 80, 600), site=np.resize(["Oslo", "Lima", "Pune"], 600))
    table.loc[table.site != "Oslo", THICKNESS] = np.nan
    model = centile.fit(table)
    assert f"{THICKNESS}: 200 people at 1 site (Oslo)" in model.info()
    assert model.summary().sites.tolist() == [3, 3, 1]
    alone = centile.fit(table, measures=THICKNESS)
    assert alone.people == 200
    assert "Lima" not in alone.info()
    page = tmp_path / "p.html"
    centile.report(model, table[:1], person="0", measures=THICKNESS, output=page)
    assert "Norms from 200 people" in page.read_text("utf-8")


def test_explained_variance_is_right_for_any_shape():
    age, uniform = between(20, 80, 1500), np.random.default_rng(2).random((3, 1500))
    laws = stats.lognorm(0.7), stats.t(3), stats.gamma(2)
    noise = {f"noise{k}": law.ppf(u) for k, (law, u) in enumerate(zip(laws, uniform, strict=True))}
    half = noise["noise2"] + (age - 20) / age.std() * 2**0.5
    explained = centile.fit(pd.DataFrame(noise).assign(half=half, age=age)).summary().explained
    assert_allclose(explained[:3], 0, atol=0.005)
    assert explained[3] == pytest.approx(0.5, abs=0.05)


def test_people_beyond_the_curves_are_still_drawn(model):
    table = people([8, 50, 95])
    (axes,) = model.plot(HIPPOCAMPUS, table).axes
    assert_allclose(axes.collections[-1].get_offsets(), table[["age", HIPPOCAMPUS]])
    assert max(np.nanmax(line.get_xdata()) for line in axes.lines) < 82


@pytest.mark.parametrize(("edge", "stray"), [(2_000, 500), (24_500, 60_000)])
def test_a_value_on_the_edge_of_a_gap_does_not_hide_a_stray(edge, stray):
    y = np.array([[*range(6_800, 7_201), edge, stray, *[7_000] * 9]], dtype=float)
    assert real_range(y, ["Left-Thalamus"])[:, 0].tolist() == [1_000, 49_000]
