import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import centile
from centile.model.course import Clock, Course, Sizes, t_as_z, z_as_t
from centile.model.course_scores import changes, slope_z
from centile.model.course_ties import TiedChange
from centile.model.histories import Histories

NAMES = [f"m{k}" for k in range(12)]


def cohort(people, visits=3, seed=0, gaps=(0.5, 2, 6), fan=0.08, drift=-0.05):
    """Synthetic straight lines, with each person's own slope and a drift that all share."""
    rng = np.random.default_rng(seed)
    age, gap = rng.uniform(25, 60, people), rng.choice(gaps, people)
    own, slope = rng.standard_normal((2, people, len(NAMES)))
    tables = []
    for visit in range(visits):
        years = visit * gap[:, None]
        z = 0.95 * own + years * (drift + fan * slope) + 0.3 * rng.standard_normal(own.shape)
        table = pd.DataFrame(100 - 0.3 * (age[:, None] + years) + 5 * z, columns=NAMES)
        ids = [f"s{seed}p{k}" for k in range(people)]
        tables.append(table.assign(id=ids, age=age + years[:, 0], gap=gap, visit=visit))
    return pd.concat(tables, ignore_index=True)


def reference(people=1500):
    table = cohort(people, 1, seed=99)
    older = np.random.default_rng(0).uniform(-5, 22, people)
    return table.assign(age=table.age + older, **table[NAMES].sub(0.3 * older, axis=0))


@pytest.fixture(scope="module")
def plain():
    return centile.fit(reference(), measures=NAMES, method="ols")


@pytest.fixture(scope="module")
def learnt():
    return centile.fit(pd.concat([reference(), cohort(150, seed=1)]), measures=NAMES, method="ols")


def beyond(z):
    return (z.dropna().abs() > 1.96).mean()


def test_scores_are_those_of_a_multivariate_normal():
    """With one part that decays exponentially, the covariance can be written down."""
    variances, ages = np.array([[0.1, 0.05, 0, 0, 0.09, 0]]), np.array([40, 41, 43.5, 44, 46])
    known = np.eye(6)[None] * 1e-9, -0.1 * np.eye(1, 8), np.zeros((1, 8, 8)), np.ones(1)
    course = Course(Clock(1, 30, 40, 50), 9, Sizes(np.array([99]), variances, *known), np.arange(1))
    covariance = 0.9 * np.exp(-0.1 * np.abs(ages[:, None] - ages)) + 0.1 * np.eye(5)
    covariance[3:, 3:] += 0.1  # The last visit, and the next, are on another scanner.
    z, mean = np.array([1, np.nan, 0.2, -0.9]), -0.1 * (ages - 40)
    cells, sites = z[:, None, None], np.array([[0], [0], [0], [1]])
    batch = Histories(0 * sites, ages[:4, None], sites, *[cells] * 3, np.zeros((4, 1, 1), complex))

    def given(target, past):
        weights = np.linalg.solve(covariance[np.ix_(past, past)], covariance[past, target])
        variance = covariance[target, target] - weights @ covariance[past, target]
        return stats.norm(mean[target] + weights @ (z[past] - mean[past]), np.sqrt(variance))

    def contrast(weights):
        return (
            weights @ np.nan_to_num(z - mean[:4]) / np.sqrt(weights @ covariance[:4, :4] @ weights)
        )

    found = changes(course, batch, 2)
    assert stats.norm.cdf(found.z_gain[2].item()) == pytest.approx(given(3, [0, 2]).cdf(z[3]))
    assert found.z_diff[1].item() == pytest.approx(contrast(np.array([-1, 0, 1, 0])))
    assert found.z_diff[2].item() == pytest.approx(contrast(np.array([0, 0, -1, 1])))
    ends = found.next_low[2].item(), found.next_high[2].item()
    assert ends == pytest.approx(given(4, [0, 2, 3]).interval(0.95))
    line = np.insert(np.polyfit(ages[[0, 2, 3]], np.eye(3), 1)[0], 1, 0)
    assert slope_z(course, batch).item() == pytest.approx(contrast(line))


@pytest.mark.parametrize("df", [4, 10, 100])
def test_t_goes_to_z_and_back(df):
    z = np.array([-3, -1.96, 0.5, 2.5])
    assert t_as_z(stats.t.ppf(stats.norm.cdf(z), df), df) == pytest.approx(z, abs=0.04)
    assert t_as_z(z_as_t(z, df), df) == pytest.approx(z)


@pytest.mark.parametrize("ranges", [(-np.inf, 0.3, -np.inf, 0), (-np.inf, 0, 0.4, 0.9)])
def test_a_tied_change_matches_simulation(ranges):
    z = np.random.default_rng(0).multivariate_normal([0, 0.1], [[1, 0.85], [0.85, 1]], 400_000)
    low, high = np.reshape(ranges, (2, 2)).T
    change = np.diff(z[((z > low) & (z < high)).all(axis=1)]) - 0.1
    found = TiedChange(low[:, None], high[:, None]).moments(np.array([0.1]), np.array([0.3]))
    assert np.ravel(found) == pytest.approx([change.mean(), change.var()], abs=0.012)


def test_every_gap_is_calibrated_despite_a_drift(plain):
    pairs = [(cohort(250, seed=10 + k), cohort(50, seed=20 + k)) for k in range(6)]
    change = pd.concat(plain.change(new, controls=controls) for new, controls in pairs)
    slopes = pd.concat(plain.slopes(new, controls=controls) for new, controls in pairs)
    for table, name in ((change, "z_diff"), (change, "z_gain"), (slopes, "slope_z")):
        assert table.groupby("gap")[name].agg(beyond).between(0.035, 0.065).all()
        assert table.groupby("gap")[name].mean().abs().max() < 0.12


def test_few_controls_widen_the_scores(plain):
    new = cohort(100, 2, seed=2, gaps=[2])
    few = (cohort(6, 2, seed=30 + k, gaps=[2]) for k in range(40))
    scores = pd.concat(plain.change(new, controls=each, measures="m0") for each in few)
    assert 0.025 < beyond(scores.z_diff) < 0.075


def test_one_odd_measure_keeps_its_own_noise_and_drift(plain):
    def odd(table):
        noise = np.random.default_rng(len(table)).normal(0, 4, len(table))
        return table.assign(m0=table.m0 + noise - 6 * table.visit)

    new, controls = (odd(cohort(n, 2, seed=n, gaps=[2])) for n in (400, 60))
    scores = plain.change(new, controls=controls)
    found = scores.groupby(scores.measure == "m0").z_diff
    assert found.std().between(0.85, 1.15).all() and found.mean().abs().max() < 0.3


def test_a_control_with_a_large_change_does_not_hide_it(plain):
    table = cohort(40, 2, seed=3, gaps=[2])
    table.loc[40, "m0"] -= 13
    own = table.id == table.id[0]
    together, apart = (
        plain.change(table, where="visit=*"),
        plain.change(table, controls=table[~own]),
    )
    assert together.z_diff[0] == pytest.approx(apart.z_diff[0], rel=0.08)
    assert together.z_diff[0] < -4


def test_the_model_keeps_the_course(learnt):
    learnt.save(file := io.BytesIO())
    new = cohort(300, seed=4).assign(diagnosis=np.tile(["control", "patient"], 450))
    scores = centile.load(file).change(new)
    assert_frame_equal(scores, learnt.change(new))
    assert not [note for note in centile.notes_of(scores) if note.level == "warning"]
    assert scores.groupby("gap").z_diff.std().between(0.9, 1.1).all()
    assert_frame_equal(learnt.change(new[new.id == "s4p0"]).iloc[:, 1:3], scores.iloc[:24, 1:3])
    assert "from 150 people, followed for up to 12 years" in learnt.info()
    far = cohort(1, 2).assign(age=[30, 55])
    assert {*learnt.change(far).status, *learnt.slopes(far).status} == {"out_of_range"}


def test_a_damaged_course_is_refused(learnt):
    (submodel,) = learnt.submodels
    wrong = replace(submodel.courses[0], measures=np.arange(1, 13))
    centile.Model([replace(submodel, courses=(wrong,))]).save(file := io.BytesIO())
    with pytest.raises(centile.InputError, match="damaged"):
        centile.load(file)


def test_adapting_keeps_a_course_and_learns_the_sites_own(learnt):
    new, quick = cohort(40, 2, seed=5, gaps=[2]), {"gaps": [2], "drift": -0.4}
    single = learnt.adapt(cohort(60, 1, seed=6).assign(site="B"))
    assert single.change(new.assign(site="B")).z_diff.std() == pytest.approx(1, abs=0.15)
    local = learnt.adapt(cohort(60, 2, seed=6, **quick).assign(site="B"))
    assert abs(local.change(cohort(99, 2, seed=7, **quick).assign(site="B")).z_diff.mean()) < 0.2
    assert_frame_equal(local.change(new, site="none"), learnt.change(new, site="none"))
    assert set(local.change(cohort(3, 2, gaps=[9]).assign(site="B")).status) == {"out_of_range"}


def test_a_sites_course_is_for_nobody_else(plain):
    local = plain.adapt(cohort(40, 2, seed=6, gaps=[2], drift=-0.4).assign(site="B"))
    others = cohort(40, 2, seed=5, gaps=[2])
    assert_frame_equal(local.change(others, site="none"), plain.change(others, site="none"))


def test_a_step_between_scanners_that_nothing_allows_for_is_not_scored(learnt):
    table = cohort(10, 3, seed=5, gaps=[1])
    moved = table.assign(site=np.where(table.visit > 0, "B", "A"))
    scores = learnt.change(moved, new_sites="average")
    assert (scores.status == "new_site").equals(scores.visit == 1)
    assert set(learnt.slopes(moved, new_sites="average").visits) == {2}


def test_with_no_controls_a_shared_decline_is_not_called_healthy(plain):
    scores = plain.change(cohort(60, 2, seed=8, gaps=[2], drift=-0.5))
    assert scores.z_diff.mean() < -1.8
    assert "assumed" in [note.kind for note in centile.notes_of(scores)]


def test_a_change_of_scanner_adds_noise():
    def scanned(table, seed):
        rng = np.random.default_rng(1000 + seed)
        moved = (table.visit > 0) & (rng.random(len(table)) < 0.5)
        table[NAMES] += moved.to_numpy()[:, None] * (3 + rng.normal(0, 3.5, (len(table), 12)))
        return table.assign(site=np.where(moved, "B", "A"))

    table = reference().assign(site=np.tile(["A", "B"], 750))
    table.loc[table.site == "B", NAMES] += 3
    model, still = centile.fit(table, measures=NAMES, method="ols"), {"gaps": [1], "drift": 0}
    new, controls = (scanned(cohort(n, 2, seed=n, **still), n) for n in (300, 80))
    scores = model.change(new, controls=controls).groupby("site")
    assert scores.z_diff.std().between(0.9, 1.1).all()
    slopes = model.slopes(new, controls=controls)
    assert slopes.slope.mean() == pytest.approx(-0.3, abs=0.3)
    stayed = controls[controls.groupby("id").site.transform("nunique") == 1]
    spread = model.change(new, controls=stayed).groupby("site").spread.mean()
    assert spread["B"] > 1.15 * spread["A"]


def test_a_missing_cell_loses_only_itself(learnt):
    table = cohort(5, seed=9)
    holed = table.assign(m3=table.m3.mask(table.index == 5))
    whole, scores = learnt.change(table), learnt.change(holed)
    assert scores.status.value_counts().to_dict() == {"ok": 119, "missing": 1}
    theirs = (scores.id == "s9p0") & (scores.measure == "m3")
    assert scores.z_gain[~theirs].tolist() == pytest.approx(whole.z_gain[~theirs].tolist())
    without = learnt.change(table.loc[[0, 10]], measures="m3")
    for name in ("years", "z_diff", "z_gain"):
        assert scores[name][theirs].iloc[1] == pytest.approx(without[name].item(), abs=1e-3)
    assert learnt.slopes(holed).visits.value_counts().to_dict() == {3: 59, 2: 1}


def test_slopes_are_in_units_and_in_percent(learnt):
    table = cohort(2, 4, seed=11, gaps=[2])
    own, found = table[table.id == "s11p1"], learnt.slopes(table).iloc[12]
    slope = np.polyfit(own.age, own.m0, 1)[0]
    assert (found.id, found.measure, found.visits) == ("s11p1", "m0", 4)
    expected = [6, slope, 100 * slope / own.m0.mean()]
    assert [found.years, found.slope, found.slope_percent] == pytest.approx(expected)
    assert set(learnt.slopes(table.assign(age=40), elapsed="none").status) == {"too_few"}


def tied(table):
    return table[["id", "age", "visit", "m1"]].assign(
        memory=np.minimum(table.m0.round() - 57, 30),
        lesions=np.where(table.m2 > 88, np.exp((table.m2 - 88) / 4), 0),
        bleeds=np.maximum((table.m3 - 84) // 4, 0),
    )[["id", "age", "visit", "memory", "m1", "lesions", "bleeds"]]


def test_ceilings_floors_and_counts():
    still = {"gaps": [2], "drift": 0}
    model = centile.fit(tied(pd.concat([reference(500), cohort(200, seed=12, **still)])))
    new = tied(cohort(500, seed=13, **still))
    new.loc[[0, 500, 1000], "memory"] = 30, 30, 17
    scores, slopes = model.change(new), model.slopes(new)
    assert list(scores.measure[:4]) == list(slopes.measure[:4]) == model.measures
    for table, name in ((scores, "z_diff"), (scores, "z_gain"), (slopes, "slope_z")):
        rates = table.groupby("measure")[name].agg(beyond).drop("m1")
        assert rates.max() < 0.065 and rates.mean() > 0.005
    stays = scores.query("value == value_before and value in (0, 30)")
    assert len(stays) > 900 and not stays[["z_diff", "z_gain"]].to_numpy().any()
    assert scores.query("row == 1000 and measure == 'memory'").z_diff.item() < -3
    both = scores.merge(scores, left_on=["row", "measure"], right_on=["row_before", "measure"])
    covered = both.value_y.between(both.next_low_x, both.next_high_x)
    assert covered.groupby(both.measure).mean().ge(0.92).all()


def test_groups_speak_of_change(learnt, tmp_path):
    patients = cohort(40, seed=15, gaps=[2]).assign(diagnosis="patient")
    patients["m0"] -= 2 * patients.visit
    table = pd.concat([cohort(40, seed=14, gaps=[2]).assign(diagnosis="control"), patients])
    learnt.change(table, measures=["m0", "m1"], slopes=tmp_path / "slopes.csv")
    found = centile.groups(tmp_path / "slopes.csv", control="control", output=tmp_path / "out")
    assert found.shifts.query("q < 0.01").measure.tolist() == ["m0"]
    assert found.ancova.difference[0] == pytest.approx(-1, abs=0.4)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "in their change" in page and "slope_z" in page and "--cv-scores" not in page
    with pytest.raises(centile.InputError, match="one kind"):
        centile.groups([learnt.slopes(table), learnt.change(table)], control="control")


def test_the_chart_agrees_with_change(learnt, plain):
    table = cohort(2, seed=16, gaps=[2])
    figure = learnt.plot("m0", table, thrive=2.5, interval=3)

    def drawn(name):
        return [line.get_xydata() for line in figure.axes[0].lines if line.get_gid() == name]

    assert drawn("visits")[0][:3] == pytest.approx(table[["age", "m0"]][::2].to_numpy())
    last = learnt.change(table, measures="m0", interval=3).query("row == 4").iloc[0]
    expected = [[last.next_age, last.next_low], [last.next_age, last.next_high]]
    assert drawn("forecast")[0] == pytest.approx(np.array(expected))
    ends = pd.DataFrame(drawn("thrive")[0][[160, 166]], columns=["age", "m0"]).assign(id="a")
    assert learnt.change(ends).z_gain.item() == pytest.approx(-1.96, abs=0.02)
    with pytest.raises(centile.InputError, match="--controls"):
        plain.plot("m0", thrive=2.5)
