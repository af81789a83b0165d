import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import dataset_of

import centile
from centile.cli import main
from centile.data.table import Table
from centile.model.matching import cells_of
from centile.model.visits import visits_of
from centile.options import Scoring

NAMES = [f"m{k}" for k in range(20)]


def visits(people, count, seed=0, agreement=0.9):
    rng = np.random.default_rng(seed)
    age, own = rng.uniform(20, 70, people), rng.standard_normal((people, len(NAMES)))
    tables = []
    for visit in range(count):
        z = np.sqrt(agreement) * own + np.sqrt(1 - agreement) * rng.standard_normal(own.shape)
        table = pd.DataFrame(30 - 0.1 * (age[:, None] + visit) + z, columns=NAMES)
        tables.append(table.assign(id=[f"p{seed}-{k}" for k in range(people)], age=age + visit))
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def model():
    return centile.fit(visits(600, 4))


def test_repeat_visits_count_once(model):
    assert model.people == 600
    assert model.left_out.empty
    shuffled = centile.fit(visits(600, 4).sample(frac=1, random_state=0))
    assert_frame_equal(shuffled.curves(), model.curves())


def test_sites_that_reuse_ids_keep_everyone():
    table = visits(200, 1).assign(id=np.arange(200) % 100, site=np.arange(200) // 100)
    assert centile.fit(table).people == 200


def test_change_scores_are_calibrated_and_find_a_loss(model):
    controls, people = visits(15, 2, seed=1), visits(300, 3, seed=2)
    people.loc[600:, "m0"] -= 1.5
    scores = model.change(people, controls=controls).query("status == 'ok'")
    lost = (scores.measure == "m0") & (scores.row >= 600)
    assert scores.z_diff[~lost].std() == pytest.approx(1, abs=0.08)
    assert scores.z_diff[lost].mean() < -2
    both = scores[~lost].merge(
        scores[~lost], left_on=["row", "measure"], right_on=["row_before", "measure"]
    )
    assert both.value_y.between(both.next_low_x, both.next_high_x).mean() == pytest.approx(
        0.95, abs=0.025
    )


def test_a_control_does_not_count_towards_their_own_score(model):
    table = visits(12, 2, seed=3)
    own = table.id == "p3-0"
    together = model.change(table, controls=table)
    apart = model.change(table[own], controls=table[~own])
    assert together.z_diff[together.id == "p3-0"].tolist() == pytest.approx(apart.z_diff)


def test_the_models_share_of_a_change_matches_refitting():
    person = pd.DataFrame({"id": "a", "age": [30, 50], **dict.fromkeys(NAMES, (27.5, 24.0))})
    models = [centile.fit(visits(150, 1, seed), method="ols") for seed in range(12)]
    changes = [np.diff(own.score(person, wide=True)[NAMES], axis=0) for own in models]
    (cells,) = cells_of(models[0].submodels, Table(person), Scoring())
    variance = np.abs(np.diff(visits_of(cells, np.arange(2)).histories.error, axis=0)) ** 2
    assert variance.mean() == pytest.approx(np.var(changes), rel=0.25)


def test_long_gaps_and_lone_visits_are_named(model):
    controls, person = visits(10, 2, seed=4), visits(1, 2, seed=5).assign(age=[30, 45])
    assert (model.change(person, controls=controls).status == "out_of_range").all()
    with pytest.raises(centile.InputError, match="nobody with two visits"):
        model.change(person[:1], controls=controls)
    with pytest.raises(centile.InputError, match="needs 5 other controls"):
        model.change(person, controls=visits(3, 2, seed=6))


def test_nimh_controls_from_their_raw_files(fcon1000, shared, tmp_path):
    files = sorted(map(str, (shared / "data/cohorts/nimh_cz_longitudinal").glob("NIMH_controls*")))
    centile.fit(fcon1000, measures="*_thickness").adapt(files).save(tmp_path / "m")
    assert main(["change", str(tmp_path / "m"), *files, "-o", str(tmp_path / "c.csv")]) == 0
    scores = pd.read_csv(tmp_path / "c.csv")
    assert scores.id.nunique() == 67
    assert 0.9 < scores.z_diff.std() < 1.1


@pytest.mark.parametrize("names", [("pre", "post"), ("m6", "m12"), ("baseline", "3 months")])
def test_visits_at_one_age_go_by_their_labels(model, names, caplog):
    table = visits(10, 2, seed=7).assign(age=40, visit=np.repeat(names, 10))[::-1][:-1]
    assert set(model.change(table, elapsed="none").visit) == {names[1]}
    assert "1 row with no other visit" in caplog.text


@pytest.mark.parametrize("layout", ["in the ID", "in columns"])
def test_scans_with_their_own_ids_are_still_one_person(tmp_path, layout):
    first = centile.synthetic_cohort(60, 1, 3, patients=20)
    names = list(first.filter(like="region"))
    later = first[names] * np.random.default_rng(0).normal(1, 0.01, (80, 3))
    plain = pd.concat(
        [first.assign(visit=1), first.assign(visit=2, age=first.age + 0.01, **later)],
        ignore_index=True,
    )
    if layout == "in the ID":
        table = plain.assign(id=plain.id + "_ses-" + plain.visit.astype(str)).drop(columns="visit")
    else:
        table = plain.assign(id=[f"scan{k}" for k in range(160)], participant_id=plain.id)
    controls = {"where": "diagnosis=control"}
    model = centile.fit(table, **controls)
    assert model.people == 60
    expected = centile.fit(plain, **controls).change(plain, **controls).z_diff.to_numpy()
    assert model.change(table, **controls).z_diff.to_numpy() == pytest.approx(expected, nan_ok=True)
    assert centile.groups(model.score(table), control="control").summary.n.tolist() == [60, 20]
    (page,) = centile.report(model, table, person=first.id[3], output=tmp_path)
    assert page.stem == first.id[3] and "Earlier visits" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("labels", "step"),
    [
        (["6m", "1y"], -1),
        (["m18", "Year 2"], -1),
        (["2019-12-03", "2020-02-01"], -1),
        (["ses-2", "ses-10"], -1),
        (["baseline", "followup"], -1),
        (["03/12/2019", "01/02/2020"], 1),
    ],
)
def test_times_and_dates_as_labels(labels, step):
    table = pd.DataFrame({"id": "a", "visit": labels[::step]})
    assert table["visit"][dataset_of(table).in_visit_order(np.arange(2))].tolist() == labels


def people_of(**columns):
    return pd.factorize(dataset_of(pd.DataFrame(columns), id="id").person)[0].tolist()


def test_who_is_one_person():
    assert people_of(id=["S_ses1_001", "S_ses1_002", "S_ses2_001"]) == [0, 1, 0]
    assert people_of(id=["a_ses-1_run-1_T1w.nii.gz", "a_ses-2", "Moses1", "Moses2"]) == [0, 0, 1, 2]
    assert people_of(id=["t1.long.a", "t2.long.a", "t3.long.b", "t1"]) == [0, 0, 1, 0]
    assert people_of(id=["a_ses-1", "a_ses-2", "a"], site=list("AAB")) == [0, 0, 1]
    assert people_of(id=["a", "a"], site=list("AB"), visit=["baseline", "BL"]) == [0, 1]
    assert people_of(id=["a", "a"], site=list("AB"), visit=[1, 2]) == [0, 0]
    assert people_of(id=list("aabb"), sex=list("FMFF")) == [0, 1, 2, 2]
    rescanned = people_of(id=range(7), rid=list("aabbccc"), visit=[1, 2, 1, 2, 1, 2, 2])
    assert rescanned == [0, 0, 1, 1, 2, 2, 2]


def test_ids_that_strangers_share(tmp_path):
    table = centile.synthetic_cohort(80, 1, 2, patients=80).assign(id=np.arange(160) % 80 + 1)
    table["age"] = table.age.clip(30, 70)
    model = centile.fit(table, where="diagnosis=control")
    assert model.people == 80
    with pytest.raises(centile.InputError, match="different people seem to share an ID"):
        centile.report(model, table, person="3", output=tmp_path)

    def counts(*tables):
        return centile.groups([*map(model.score, tables)], control="control").summary.n.tolist()

    controls, patients = table[:80], table[80:].assign(id=np.arange(80) % 40 + 101)
    assert counts(table) == [80, 80]
    assert counts(controls, patients[:40], patients[40:]) == [80, 80]
    converted = patients[:40].assign(
        age=patients.age + 0.1, diagnosis=["AD"] * 10 + ["patient"] * 30
    )
    assert counts(controls, patients[:40], converted) == [80, 40]
