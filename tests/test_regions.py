"""Region names, roles, and the choice of rows and measures."""

import numpy as np
import pandas as pd
import pytest

import centile

SPELLINGS = [
    [
        "Left-Thalamus-Proper",
        "Left-Thalamus",
        "Lthal",
        "left thalamus",
        "Left.Thalamus",
        "thalamus_lh",
    ],
    ["Right-Thalamus", "Rthal"],
    ["Left-Lateral-Ventricle", "LLatVent"],
    ["Left-Accumbens-area", "Laccumb", "left accumbens area"],
    [
        "lh_G&S_cingul-Ant_thickness",
        "lh_G_and_S_cingul-Ant_thickness",
        "lh_G.S_cingul.Ant_thickness",
    ],
    ["lh_entorhinal_thickness", "L_entorhinal_thickavg", "L_entorhil_thickavg"],
    ["lh_entorhinal_DKT_thickness"],
    ["lh_entorhinal_area", "L_entorhinal_surfavg"],
    ["lh_lingual_volume", "ctx-lh-lingual"],
    ["rh_rostralmiddlefrontal_area", "R_rostralmiddlefrontal_surfavg"],
    ["lh_cuneus_thickness"],
    ["lh_G_cuneus_thickness"],
    ["lh_MeanThickness_thickness", "LThickness"],
    ["eTIV", "ICV", "EstimatedTotalIntraCranialVol", "IntraCranialVol", "total intracranial"],
    ["Left-VLp"],
    ["Left-6-VLP"],
]


def test_spellings_agree_and_regions_differ():
    found = [{centile.region(name) for name in names} for names in SPELLINGS]
    assert all(len(regions) == 1 and None not in regions for regions in found)
    assert len(set.union(*found)) == len(SPELLINGS)
    assert centile.region("Lhippo") == ("Hippocampus", "left", "volume", "aseg")


@pytest.mark.parametrize(
    "name", ["age", "LD", "rpt", "lh_cuneus_meancurv", "Left-Thalamus_thickness"]
)
def test_other_names_are_not_regions(name):
    assert centile.region(name) is None


def test_a_model_scores_another_spelling_under_the_users_names(cohort):
    model = centile.fit(cohort, covariates="eTIV")
    names = {"Left-Hippocampus": "Lhippo", "Left-Thalamus": "Lthal", "icv": "total intracranial"}
    scores = model.score(cohort.rename(columns=names).assign(**{"Left-Thalamus": 0}))
    np.testing.assert_array_equal(scores.z, model.score(cohort).z)
    assert list(scores.measure[:3]) == ["Lhippo", "Lthal", "Right-Amygdala"]


def test_a_placeholder_is_not_fitted(cohort):
    table = cohort.assign(**{"Left-Thalamus-Proper": 0.0})
    assert "Left-Thalamus-Proper" not in centile.fit(table).measures
    assert centile.fit(table, measures="Left-Thalamus-Proper").measures == ["Left-Thalamus"]


def test_atlases_and_kinds_are_not_mixed_up(cohort):
    people, thickness = cohort[["age", "sex", "site"]], cohort["Left-Thalamus"] / 3000
    model = centile.fit(people.assign(lh_cuneus_thickness=thickness))
    assert model.score(people.assign(lh_cuneus=thickness)).z.notna().all()
    for name in (
        "lh_G_cuneus_thickness",
        "lh_cuneus_DKT_thickness",
        "rh_cuneus_thickness",
        "lh_cuneus",
    ):
        with pytest.raises(centile.InputError, match="none of the model's measures"):
            model.score(people.assign(**{name: thickness * (600 if name == "lh_cuneus" else 1)}))


def test_fcon1000_scores_the_openneuro_spellings(shared, fcon1000):
    model = centile.fit(fcon1000, measures=["*_thickness", "*Thalamus*"], site="none")
    for file in (
        "openneuro_transfer/openneuro_lifespan_txfr.csv",
        "openneuro_mdd/openneuro_main.csv",
    ):
        codes = "F=0,M=1" if "mdd" in file else None
        scores = model.score(shared / "data/cohorts" / file, sex_codes=codes)
        assert scores.measure.nunique() == (148 if "mdd" in file else 152)
        assert scores.groupby("measure").z.mean().abs().max() < 3


def test_scores_and_ratings_are_not_fitted_beside_brain_measures(cohort):
    noise = np.random.default_rng(0).normal(100, 15, 900)
    others = ["FIQ", "qc_rater_1", "EulerNumber", "Unnamed: 0", "sitenum", "my_roi"]
    table = cohort.assign(**dict.fromkeys(others, noise))
    assert set(others) & set(centile.fit(table).measures) == {"my_roi"}
    assert centile.fit(table, measures="FIQ").measures == ["FIQ"]
    assert centile.fit(table[["age", "FIQ"]]).measures == ["FIQ"]


def test_patients_do_not_join_the_norm_by_accident(cohort):
    table = cohort.assign(Dx=np.where(cohort.index % 9, "HC", "SCZ"))
    for where in (None, "sex=F"):
        with pytest.raises(centile.InputError, match=r"HC \(\d+\), SCZ.*--where Dx=VALUE.*Dx=\*"):
            centile.fit(table, where=where)
    assert centile.fit(table, where="dx=hc").people == 800
    assert centile.fit(table, where="Dx=*").people == 900


def test_ages_in_other_units(cohort):
    expected, months = centile.fit(cohort).score(cohort).z, cohort.assign(age=cohort.age * 12)
    declared = centile.fit(months, age_unit="months")
    headed = centile.fit(months.rename(columns={"age": "Age (months)"}))
    for scores in (
        declared.score(months, age_unit="months"),
        headed.score(cohort),
        headed.score(cohort.assign(age=cohort.age * 365.25), age_unit="days"),
    ):
        np.testing.assert_allclose(scores.z, expected, atol=0.01)
    with pytest.raises(centile.InputError, match="declared to be in months"):
        declared.score(months)


def test_age_ranges_are_refused(shared):
    people = centile.read(shared / "data/formats/bids/ds000221/participants.tsv")
    with pytest.raises(centile.InputError, match=r"'55-60'.*not ranges"):
        centile.fit(people.assign(y=np.arange(len(people))))


def test_an_unnamed_first_column_of_labels_is_the_id(cohort):
    table = cohort.rename(columns={"id": "Unnamed: 0"})
    assert centile.fit(cohort).score(table).id[0] == cohort.id[0]
    assert centile.fit(cohort).score(pd.DataFrame(cohort).set_index("id")).id[0] == cohort.id[0]
