import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import centile
from centile.cli import main

MEASURES = ["Left-Hippocampus", "Left-Thalamus", "Right-Amygdala"]
PEOPLE = ["id", "age", "sex", "site"]


def assert_holds(table, expected):
    table = table.sort_values(MEASURES)[list(expected)[1:]].reset_index(drop=True)
    expected = expected.sort_values(MEASURES).iloc[:, 1:].reset_index(drop=True)
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


@settings(max_examples=15)
@given(st.permutations(range(5)), st.integers(0, 99))
def test_pieces_in_any_order_make_the_whole(cohort, order, seed):
    whole = cohort.head(30)
    mixed = whole.sample(frac=1, random_state=seed)
    pieces = [
        mixed[:20][PEOPLE],
        mixed[15:][PEOPLE].rename(columns={"id": "Subject", "sex": "Gender"}),
        whole[:12][["id", *MEASURES[:2], "icv"]],
        whole[12:][["id", *MEASURES[:2], "icv"]].rename(columns={"Left-Thalamus": "Lthal"}),
        mixed[["id", MEASURES[2], "icv"]].rename(columns={"id": "Measure:volume", "icv": "eTIV"}),
    ]
    usual = {"Lthal": "Left-Thalamus", "Gender": "sex", "eTIV": "icv"}
    assert_holds(centile.read(*(pieces[k] for k in order)).rename(columns=usual), whole)


@pytest.mark.parametrize("spelling", ["{}", "{:03}", "SUB_{:02}", "sub-{:02}_T1w.nii.gz"])
def test_ids_that_almost_match(cohort, spelling):
    whole = cohort.head(20).assign(id=[f"sub-{k:02}" for k in range(20)])
    people = whole[PEOPLE].assign(id=[spelling.format(k) for k in range(20)])[::-1]
    table = centile.read(whole.drop(columns=PEOPLE[1:]), people)
    assert_holds(table, whole)
    assert list(table.id) == list(whole.id)


def test_ids_that_one_file_keeps_apart_stay_apart():
    scans = pd.DataFrame({"id": ["04", "4"], "Lthal": [1.0, 2.0]})
    people = pd.DataFrame({"id": ["4", "04"], "age": [40, 30]})
    assert list(centile.read(scans, people).age) == [30, 40]


def test_the_id_is_found_by_its_values(cohort):
    people = cohort[PEOPLE].rename(columns={"id": "folder"}).assign(subject=np.arange(900))
    assert_holds(centile.read(people.iloc[:, ::-1], cohort.drop(columns=PEOPLE[1:])), cohort)


def test_unmatched_rows_are_named_and_no_scan_is_lost(cohort, caplog):
    table = centile.read(cohort[:-1][["id", *MEASURES]], cohort[1:][PEOPLE])
    assert list(table.id) == list(cohort.id[:-1])
    assert list(np.flatnonzero(table.age.isna())) == [0]
    assert cohort.id[0] in caplog.text
    assert cohort.id[899] in caplog.text


def test_unrelated_files_are_refused(cohort):
    with pytest.raises(centile.InputError, match=r"shares neither people.*--id"):
        centile.read(cohort[:9][["id", *MEASURES]], cohort[9:][PEOPLE])


def test_repeats_conflict_only_where_they_are_used(cohort):
    scans, people = cohort[["id", *MEASURES]], cohort[PEOPLE].assign(field=np.arange(900) % 2)
    again = people[3:4]
    assert len(centile.read(scans, pd.concat([people, again]))) == 900
    table = centile.read(scans, pd.concat([people, again.assign(field=7)]))
    assert set(centile.fit(table).summary().n) == {900}
    with pytest.raises(centile.InputError, match=rf"{cohort.id[3]}.*visit column"):
        centile.fit(table, covariates="field")
    with pytest.raises(centile.InputError, match=cohort.id[3]):
        centile.collect(scans, pd.concat([people, again.assign(field=7)]))
    with pytest.raises(centile.InputError, match=cohort.id[3]):
        centile.read(scans, pd.concat([people, again.assign(age=70)]))
    assert centile.fit(table.fillna({"field": 1}), covariates="field").measures == MEASURES


def test_two_scans_may_share_one_row_of_demographics(cohort):
    scans = cohort[["id", *MEASURES]]
    table = centile.read(pd.concat([scans, scans[:1].assign(**{MEASURES[0]: 1.0})]), cohort[PEOPLE])
    assert list(table.age[[0, 900]]) == [cohort.age[0]] * 2


def test_files_that_disagree_are_named(cohort):
    scans = cohort[["id", "icv", *MEASURES]]
    rounded = cohort[PEOPLE].assign(ICV=cohort.icv.round(-4))
    assert_holds(centile.read(scans, rounded), cohort)
    table = centile.read(scans, rounded.assign(ICV=rounded.ICV.mask(rounded.index == 5, 9e5)))
    with pytest.raises(centile.InputError, match=f"disagree on 'ICV' for {cohort.id[5]}"):
        centile.fit(table, covariates="icv")


def test_visits_join_on_id_and_visit(cohort):
    later = cohort.assign(age=cohort.age + 2, **{name: cohort[name] - 90 for name in MEASURES})
    both = pd.concat([cohort.assign(visit=1), later.assign(visit=2)])
    people = both[[*PEOPLE, "icv"]].assign(session=["ses-01"] * 900 + ["ses-02"] * 900)[::-1]
    assert_holds(centile.read(both[["id", "visit", *MEASURES]], people), both)
    assert len(centile.read(cohort, later.assign(extra=1))) == 1800


def test_stacking_fills_absent_columns_and_refuses_mixed_sex_codes(cohort):
    table = centile.read(cohort[:500], cohort[500:].drop(columns=MEASURES[0]))
    assert list(table[MEASURES].count()) == [500, 900, 900]
    male = (cohort.sex == "M").astype(int)
    with pytest.raises(centile.InputError, match="code sex differently"):
        centile.read(cohort.assign(sex=male)[:880], cohort.assign(sex=2 - male)[880:])


def test_abide_from_its_raw_files(shared, tmp_path):
    folder = shared / "data/cohorts/abide1"
    files = [*map(str, folder.glob("?h.aparc_*")), *map(str, folder.glob("Pheno*"))]
    model, scores = str(tmp_path / "m"), str(tmp_path / "scores.csv")
    assert main(["fit", *files, "-o", model]) == 2
    assert (
        main(["fit", *files, "-o", model, "--where", "DX_GROUP=2", "--measures", "*_thickness"])
        == 0
    )
    assert main(["score", model, *files, "-o", scores]) == 0
    regions = centile.read(scores).query("~measure.str.contains('Mean')")
    assert regions.z.count() > 0.99 * 68 * 1035
    assert set(regions.value[regions.status == "implausible"]) == {0}
    everything = centile.fit(centile.read(folder), where="DX_GROUP=2").measures
    assert all(map(centile.region, everything))
