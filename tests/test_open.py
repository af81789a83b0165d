"""The model that comes with centile, as it is shipped."""

import zipfile
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import centile

FILE = files("centile.published") / "open.centile"
UNKNOWN = {"new_sites": "population"}
HIPPOCAMPUS, DK, DESTRIEUX = "Left-Hippocampus", "lh_cuneus_thickness", "lh_G_cuneus_thickness"


@pytest.fixture(scope="module")
def model():
    return centile.load(FILE)


@pytest.fixture(scope="module")
def median(model):
    """A made-up woman of 24, at the median in every measure."""
    curves = model.curves(ages=[24], centiles=[50], at={"sex": "F", "eTIV": 1.45e6})
    row = curves[~curves.measure.str.startswith("LI(")].set_index("measure").value.to_dict()
    return pd.DataFrame([{"id": "a", "age": 24, "sex": "F", "eTIV": 1.45e6, **row}])


def statuses(model, table, **options):
    return model.score(table, **UNKNOWN, **options).set_index("measure").status


def test_it_is_small_credited_and_names_nobody(model):
    assert len(FILE.read_bytes()) < 3e6
    assert b"sub-" not in zipfile.ZipFile(FILE).read("model.json")
    assert (model.summary().status == "ok").all()
    for each in model.submodels:
        assert (each.credit.name, each.credit.licence) == ("open", "CC BY 4.0")
        assert all(site.startswith("published:") for site in each.reference_sites)
        assert min(each.demographics.levels["site"]) >= 30


@pytest.mark.parametrize(
    ("age", "scored"),
    [
        (8, []),
        (13, [HIPPOCAMPUS]),
        (28, [HIPPOCAMPUS, DK, DESTRIEUX]),
        (35, [HIPPOCAMPUS, DESTRIEUX]),
        (65, []),
    ],
)
def test_each_measure_refuses_the_ages_that_it_cannot_support(model, median, age, scored):
    found = statuses(model, median.assign(age=age), measures=[HIPPOCAMPUS, DK, DESTRIEUX])
    assert set(found.index[found == "ok"]) == set(scored)
    assert set(found) <= {"ok", "out_of_range"}


def test_thickness_and_asymmetry_need_no_head_size(model, median):
    table = median.drop(columns="eTIV")
    assert (statuses(model, table) == "ok").sum() == 228
    with pytest.raises(centile.InputError, match="eTIV"):
        model.score(table, measures=HIPPOCAMPUS)


def test_a_shrunken_hippocampus_is_a_finding(model, median):
    both = pd.concat([median, median.assign(id="b", **{HIPPOCAMPUS: 0.6 * median[HIPPOCAMPUS]})])
    found = model.findings(both, **UNKNOWN)
    assert found.finding.tolist() == [False, True]
    assert set(found.regions[1].split("; ")) == {HIPPOCAMPUS, "LI(Hippocampus)"}


def test_change_is_judged_with_no_controls(model, median):
    later = median.assign(age=25, **{name: 0.75 * median[name] for name in (HIPPOCAMPUS, DK)})
    change = model.change(pd.concat([median, later]), **UNKNOWN).set_index("measure").z_diff
    assert (change[[HIPPOCAMPUS, DK]] < -3).all()
    assert change[["Right-Hippocampus", "rh_cuneus_thickness"]].abs().max() < 0.5


@pytest.mark.parametrize("measures", [None, [HIPPOCAMPUS, DK]])
def test_a_head_smaller_than_its_brain_loses_only_the_scores_that_need_it(model, median, measures):
    failed = median.assign(eTIV=1e6)
    found = statuses(model, failed, measures=measures)
    assert found[[HIPPOCAMPUS, DK]].tolist() == ["implausible", "ok"]
    assert statuses(model, failed, measures=measures, guards=False)[HIPPOCAMPUS] == "ok"


def test_one_bad_volume_does_not_condemn_the_head(model, median):
    found = statuses(model, median.assign(lhCortexVol=9_999_999))
    assert found[["lhCortexVol", HIPPOCAMPUS]].tolist() == ["implausible", "ok"]


def test_a_freesurfer_folder_has_every_measure(model, shared):
    folder = shared / "data/formats/freesurfer/v7/soichi"
    found = statuses(model, folder, set={"age": 28, "sex": "M"})
    assert (found == "ok").sum() == len(model.measures)


def test_it_is_calibrated_on_a_cohort_that_it_never_saw(model, fcon1000):
    people = fcon1000[fcon1000.age.between(18, 40)].groupby("site").head(8)
    people = people.assign(sex=people.sex.map({0: "F", 1: "M"}))
    z = model.score(people, **UNKNOWN).z.dropna()
    assert len(z) > 20_000
    assert 0.02 < np.mean(z.abs() > 1.96) < 0.08
    assert model.findings(people, **UNKNOWN).finding.sum() < 0.07 * len(people)
