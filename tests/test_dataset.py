"""One Dataset, and one idea of who is one person. All the data are synthetic."""

import io
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

import centile
from centile.data.dataset import make_dataset
from centile.data.selection import select_table
from centile.io.reading import as_table
from centile.options import Schema

SPELLINGS = {
    "sessions": ("sub-{:03}_ses-1", "sub-{:03}_ses-2"),
    "runs": ("sub-{:03}_run-1", "sub-{:03}_run-2"),
    "files": ("sub-{:03}_ses-a_T1w.nii.gz", "sub-{:03}_ses-b_acq-fast_T1w.nii.gz"),
    "longitudinal": ("p{0:03}a.long.sub-{0:03}", "p{0:03}b.long.sub-{0:03}"),
}


def named(name, table):
    file = io.StringIO(table.to_csv(index=False))
    file.name = name
    return file


def dataset_of(data, measures=(), **declared):
    return make_dataset(select_table(as_table(data), Schema(**declared)), measures)


@pytest.fixture(scope="module")
def visits():
    first = centile.synthetic_cohort(120, 2, ["Left-Thalamus"]).drop(columns="icv")
    first["site"] = np.resize(["site00", "site01"], 120)  # So that each site has every age.
    noise = np.random.default_rng(0).normal(0, 60, len(first))
    return first, first.assign(
        age=first.age + 0.1, **{"Left-Thalamus": first["Left-Thalamus"] + noise}
    )


@pytest.mark.parametrize("spellings", SPELLINGS.values(), ids=SPELLINGS)
def test_joins_fits_change_and_groups_agree_on_who_is_one_person(visits, spellings):
    tables = [
        t.assign(id=[s.format(k) for k in t.index]) for t, s in zip(visits, spellings, strict=True)
    ]
    scans = pd.concat(tables, ignore_index=True)
    people = visits[0][["sex"]].assign(participant_id=visits[0].index.map("sub-{:03}".format))
    table = centile.read(scans.drop(columns="sex"), people.assign(group=people.index % 2))
    assert list(table.sex) == list(scans.sex)
    model = centile.fit(table, where="group=*", measures="Left-Thalamus")
    assert model.people == len(model.change(table, where="group=*")) == 120
    assert centile.groups(model.score(table), control=0).summary.n.tolist() == [60, 60]


def test_files_that_spell_a_person_differently_are_still_one_person(visits):
    first, second = (
        t.assign(id=t.index.map(s.format)) for t, s in zip(visits, ("sub-{:03}", "{}"), strict=True)
    )
    dataset = dataset_of([named("first.csv", first), named("second.csv", second)])
    assert list(dataset.person[:120]) == list(dataset.person[120:])
    assert list(dataset.source.text()) == ["first.csv"] * 120 + ["second.csv"] * 120


def test_strangers_who_are_numbered_alike_stay_apart(visits):
    first = visits[0].assign(id=visits[0].index.map("sub-{:03}".format), sex="F", site="a")
    others = first[::-1].assign(id=range(120))
    table = centile.read(named("controls.csv", first), named("patients.csv", others))
    assert len(set(dataset_of(table).person)) == 240
    assert "subjects" in [note.kind for note in centile.notes_of(table)]


def test_a_rescan_is_not_a_visit(visits):
    first, second = visits
    rescan = first.assign(id=first.id + "_run-2", **{"Left-Thalamus": first["Left-Thalamus"] + 1})
    model = centile.fit(first)
    change = model.change(pd.concat([first, rescan, second]))
    assert list(change.z_diff) == pytest.approx(
        list(model.change(pd.concat(visits)).z_diff), nan_ok=True
    )


def test_ids_that_one_file_keeps_apart_stay_apart(visits):
    table = visits[0][:4].assign(id=["004", "4", "sub-4", "04"], sex="F", site="a")
    assert len(set(dataset_of(table).person)) == 4


def test_a_dataset_is_frozen_and_gives_blocks(visits):
    table = visits[0].assign(age=visits[0].age * 12, other=-visits[0]["Left-Thalamus"])
    dataset = dataset_of(table, ["Left-Thalamus", "other"], age_unit="months")
    with pytest.raises(FrozenInstanceError):
        dataset.weight = None
    some = dataset.take(rows := np.array([5, 2, 90])).of_measures(["other"])
    assert some.ages == pytest.approx(visits[0].age[rows].to_numpy())
    assert some.block()[:, 0] == pytest.approx(table.other[rows].to_numpy())
    assert list(some.ids) == list(table.id[rows])
    assert some.weight is None
