import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import centile
from centile.cli import main
from centile.methods import METHODS

NAMES = [f"region{k}" for k in range(8)]


@pytest.fixture(scope="module")
def split():
    """A reference, and a site that reads 8% high."""
    table = centile.synthetic_cohort(1700, 10, NAMES, seed=5).query("20 < age < 75")
    new = table[::4].assign(site="new")
    new[NAMES] *= 1.08
    return table.drop(new.index), new.query("22 < age < 73").reset_index(drop=True)


@pytest.fixture(scope="module")
def model(split):
    return centile.fit(split[0], covariates="icv")


def simulated(rng, sizes, measures=40):
    site = np.repeat(np.arange(len(sizes)), sizes)
    age, z = rng.uniform(20, 80, len(site)), rng.standard_normal((len(site), measures))
    shift, log_scale = (rng.normal(0, sd, (len(sizes), measures))[site] for sd in (0.6, 0.12))
    values = 20 - 0.03 * age[:, None] + shift + np.exp(log_scale) * z
    return pd.DataFrame(values).add_prefix("m").assign(age=age, site=site), z


SETTINGS = [
    *({"method": name} for name in METHODS if not name.startswith(("dinga", "thalamic", "bct-"))),
    {"family": "gg", "mu": "s(age) + sex + site", "sigma": "site"},
    {"method": "mfp", "harmonize": "combat-gam", "by": "sex", "outliers": 3, "outliers_by": "site"},
    {"method": "window-fixed", "harmonize": "combat"},
    {"recipe": "thalamic-univariate"},
    {"site": "none"},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_every_method_adapts(split, options, tmp_path):
    reference, new = split
    before = centile.fit(reference, measures=NAMES[:3], **options)
    before.adapt(new[:120]).save(tmp_path / "m")
    after = centile.load(tmp_path / "m")
    scores = after.score(new[120:]).query("status == 'ok'")
    assert len(scores) > 2.8 * len(new[120:])
    assert scores.z.mean() == pytest.approx(0, abs=0.25)
    assert scores.z.std() == pytest.approx(1, abs=0.15)
    old = reference.drop(columns="site") if "site" in options else reference
    site = options.get("site")
    assert_frame_equal(after.score(old[:50], site=site), before.score(old[:50], site=site))
    at = {"site": "new", "sex": "F"}
    curves = after.curves([5, 50], [50], at).rename(columns={"centile": "level"})
    person = curves.pivot(index="level", columns="measure", values="value")
    again = after.score(
        person.assign(age=50, icv=curves.get("icv", [1.5e6])[0], **at), guards=False
    )
    assert again.centile.tolist() == pytest.approx([5] * 3 + [50] * 3, abs=1e-4)


@pytest.mark.parametrize("controls", [0, 2, 25])
def test_intervals_hold_the_truth(controls):
    table, z = simulated(np.random.default_rng(controls), [40] * 20 + [controls + 10] * 30)
    model, new = centile.fit(table[table.site < 20]), table[table.site >= 20]
    chosen = new.groupby("site").cumcount() < controls
    model = model.adapt(new[chosen]) if controls else model
    scores = model.score(new[~chosen], new_sites=None if controls else "population")
    true = 100 * stats.norm.cdf(z[new.index[~chosen]]).ravel()
    inside = (scores.centile_low <= true) & (true <= scores.centile_high)
    assert 0.93 <= inside[scores.status == "ok"].mean() <= 0.97
    assert scores.z.std() == pytest.approx(1, abs=0.05)


def test_many_controls_give_the_maximum_likelihood_effects():
    table, _ = simulated(np.random.default_rng(1), [100] * 5 + [5000], 1)
    model, new = centile.fit(table[table.site < 5], method="ols"), table[table.site == 5]
    z = model.score(new, new_sites="average").z.dropna()
    best = optimize.minimize(lambda p: -stats.norm.logpdf(z, *p).mean(), [0, 1]).x
    found = model.adapt(new).sites.iloc[0]
    assert [found["shift"], found.scale] == pytest.approx(best, abs=0.01)
    assert found.shift_se == pytest.approx(best[1] / np.sqrt(len(z)), rel=0.05)


def test_fewer_controls_give_wider_intervals(model, split):
    new, widths = split[1], []
    for count in (1, 2, 5, 100):
        scores = model.adapt(new[:count]).score(new[200:])
        widths.append(
            np.nanmedian(np.diff(stats.norm.ppf(scores[["centile_low", "centile_high"]] / 100)))
        )
    assert widths == sorted(widths, reverse=True)
    assert (model.score(new).status == "new_site").all()


def test_a_site_out_of_range_is_named_and_the_others_adapt(model, split, caplog):
    new = split[1]
    adapted = model.adapt(pd.concat([new[:20], new[20:30].assign(site="infants", age=1)]))
    assert "No control at infants" in caplog.text
    statuses = adapted.score(pd.concat([new[:1], new[:1].assign(site="infants")])).status
    assert statuses.unique().tolist() == ["ok", "new_site"]


def test_sites_can_be_added_in_turn_or_again(model, split):
    a, b = split[1][:30], split[1][30:60].assign(site="second")
    both, in_turn = model.adapt(pd.concat([a, b])), model.adapt(a[:3]).adapt(b).adapt(a)
    for table in (a, b):
        assert in_turn.score(table).z.tolist() == pytest.approx(both.score(table).z, abs=2e-3)


def test_controls_need_no_site_column(model, split):
    own = split[1][:30]
    local = model.adapt(own.drop(columns="site")).score(own.drop(columns="site"))
    assert local.z.tolist() == pytest.approx(model.adapt(own).score(own).z)


def test_a_gross_error_or_gap_spoils_nothing(model, split):
    clean, dirty = split[1][:10].copy(), split[1][:10].copy()
    clean.loc[3, "region0"], dirty.loc[3, "region0"], dirty["region1"] = np.nan, 0, np.nan
    a, b = (model.adapt(own).score(split[1][50:52]) for own in (clean, dirty))
    assert (b.status[b.measure == "region1"] == "new_site").all()
    kept = a.measure != "region1"
    assert a.z[kept].tolist() == pytest.approx(b.z[kept], abs=2e-3)


def test_what_a_shift_cannot_mend_is_shown(model, split):
    new = split[1].assign(region0=lambda t: t.region0 + 4 * (t.age - 50))
    misfit = (
        model.adapt(new).sites.query("site_adjustment == 'adapted'").set_index("measure").misfit
    )
    assert misfit["region0"] == "a different effect of age"
    assert (misfit[1:] == "").sum() >= 6


def test_left_out_scores_are_those_of_the_other_controls(model, split, tmp_path):
    controls = split[1][:6]
    model.save(tmp_path / "m")
    centile.write(controls, tmp_path / "c.csv")
    arguments = [tmp_path / "m", tmp_path / "c.csv", "-o", tmp_path / "m2"]
    assert main(["adapt", *map(str, arguments), "--cv-scores", str(tmp_path / "cv.csv")]) == 0
    found = pd.read_csv(tmp_path / "cv.csv").query("row == 2")
    assert found.z.tolist() == pytest.approx(
        model.adapt(controls.drop(2)).score(controls[2:3]).z, abs=0.01
    )


def test_a_few_controls_leave_no_trace_of_their_ages(model, split):
    def typical(age):
        curves = model.curves([30, 70], [age], {"sex": "F"})
        table = curves.pivot(index="centile", columns="measure", values="value")
        return table.reset_index(drop=True).assign(age=age, sex="F", site="x", icv=curves.icv[0])

    young, old = (model.adapt(typical(age)) for age in (25, 70))
    a, b = (own.submodels[0].adaptation.offsets[0].coupling for own in (young, old))
    assert np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.99


def test_combat_harmonises_an_adapted_site(split):
    reference, new = split
    model = centile.fit(reference, method="ols", harmonize="combat").adapt(new)
    assert model.prepare(new).region0.mean() == pytest.approx(new.region0.mean() / 1.08, rel=0.02)


def test_bad_requests_are_named(model, split):
    reference, new = split
    for call, cause in [
        (lambda: model.adapt(reference), "no site that is new"),
        (lambda: model.adapt(new.assign(age=2)), "nothing to adapt on"),
        (lambda: model.adapt(new.assign(dx=new.sex)), "several groups"),
        (lambda: model.adapt(new.assign(**{n: new[n] / 1000 for n in NAMES})), "another unit"),
        (lambda: model.score(new, new_sites="any"), "population, average"),
        (lambda: centile.combine(model, model), "More than one"),
    ]:
        with pytest.raises(centile.InputError, match=cause):
            call()


def test_transfer_to_openneuro(fcon1000, shared):
    folder = shared / "data/cohorts/openneuro_transfer"
    model = centile.fit(fcon1000, measures="*_thickness")
    adapted = model.adapt(folder / "OpenNeuroTransfer_ct_tr.csv")
    z = adapted.score(folder / "OpenNeuroTransfer_ct_te.csv").z.dropna()
    assert abs(z.mean()) < 0.1
    assert 0.95 < np.sqrt(np.mean(z**2)) < 1.06
    assert np.mean(z.abs() > 1.96) <= 0.062


def test_models_combine_and_draw_synthetic_people(split, tmp_path):
    first = centile.fit(split[0], measures=NAMES[:2], covariates="icv", note="For a test")
    centile.combine(first, centile.fit(split[0], measures=NAMES[2], method="lms")).save(
        tmp_path / "m"
    )
    both = centile.load(tmp_path / "m")
    assert "Note: For a test" in both.info()
    assert f"F ({(split[0].sex == 'F').sum()})" in both.info()
    people = both.sample(3000)
    assert_frame_equal(people, both.sample(3000))
    assert people.age.mean() == pytest.approx(split[0].age.mean(), abs=1)
    z = both.score(people, wide=True)[NAMES[:3]]
    assert z.std().tolist() == pytest.approx([1] * 3, abs=0.05)


def test_each_measure_keeps_what_is_known_of_a_site(split):
    reference, new = split
    both = centile.combine(*(centile.fit(reference, measures=own) for own in (NAMES[:2], NAMES[2])))
    first = both.adapt(new.drop(columns=NAMES[1:]))
    assert first.score(new[:1]).status.tolist() == ["ok", "new_site", "new_site"]
    second = first.adapt(new.drop(columns=NAMES[0]))
    assert second.score(new[:1]).z.tolist() == pytest.approx(
        both.adapt(new).score(new[:1]).z, abs=2e-3
    )


@pytest.mark.parametrize("codes", ["1=M,0=F", None])
def test_a_sites_other_sex_codes_are_not_forgotten(cohort, tmp_path, codes):
    new = cohort[:40].assign(site="new")
    ours, theirs = cohort.assign(sex=1 * (cohort.sex == "M")), new.assign(sex=1 * (new.sex == "F"))
    swapped = "0=M,1=F" if codes else "0=1,1=0"
    centile.fit(ours, sex_codes=codes).adapt(theirs, sex_codes=swapped).save(tmp_path / "m")
    model = centile.load(tmp_path / "m")
    with pytest.raises(centile.InputError, match="disagree on what the sex code"):
        model.score(theirs[:1])
    expected = centile.fit(cohort).adapt(new).score(new[:1]).z.to_numpy()
    assert model.score(theirs[:1], sex_codes=swapped).z.to_numpy() == pytest.approx(
        expected, abs=1e-3
    )


def test_combined_models_with_opposite_sex_codes(cohort):
    men, women = (cohort.assign(sex=1 * (cohort.sex == one)) for one in "MF")
    model = centile.combine(
        centile.fit(men, measures="Left-*", sex_codes="1=M,0=F"),
        centile.fit(women, measures="Right-*", sex_codes="1=F,0=M"),
    )
    with pytest.raises(centile.InputError, match="disagree on what the sex code"):
        model.score(men[:1])
    assert model.score(men[:1], sex_codes="1=M,0=F").z.equals(model.score(cohort[:1]).z)


def test_a_site_that_lacked_one_sex(cohort, caplog):
    absent = (cohort.site == "site00") & (cohort.sex == "F")
    model, women = centile.fit(cohort[~absent], by="sex"), cohort[absent][:3]
    assert set(model.score(women).status) == {"new_site"}
    assert "no control of their 'sex': site00" in caplog.text
    ours, elsewhere = (
        model.score(own, new_sites="population").z for own in (women, women.assign(site="new"))
    )
    assert ours.notna().all() and ours.equals(elsewhere)


def test_a_bare_sex_code_is_not_combined_with_a_declared_one(cohort):
    table = cohort.assign(sex=1 * (cohort.sex == "M"))
    bare = centile.fit(table, measures="Left-*", method="ols")
    declared = centile.fit(table, measures="Right-*", method="ols", sex_codes="1=F,0=M")
    with pytest.raises(centile.InputError, match="Only some of the models"):
        centile.combine(bare, declared)
