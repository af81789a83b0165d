"""Files that different people saved, each in their own way. All the data are synthetic."""

import io

import numpy as np
import pandas as pd
import pytest

import centile

FIRST = pd.DataFrame(
    {
        "id": [11, 12, 13, 14],
        "visit": 1,
        "age": [30.5, 41.5, 52.5, 63.5],
        "sex": [*"FMFM"],
        "site": "Oslo",
        "scan_date": pd.to_datetime(["2020-01-20", "2020-02-03", "2020-03-15", "2020-04-05"]),
        "Left-Thalamus": [7000.5, 7100.5, 6900.5, 6800.5],
    }
)
SECOND = FIRST.assign(visit=2, scan_date=FIRST.scan_date + pd.Timedelta(days=1461))
SECOND["Left-Thalamus"] -= 200
AGES = [*FIRST.age, *FIRST.age + 4]


def saved(table, **options):
    return io.StringIO(table.to_csv(index=False, **options))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y"])
def test_each_file_may_write_dates_in_its_own_way(form):
    table = centile.collect(saved(FIRST), saved(SECOND, date_format=form))
    np.testing.assert_allclose(table.age, AGES)


def test_one_files_unclear_dates_are_not_guessed():
    with pytest.raises(centile.InputError, match="day or the month first"):
        centile.collect(saved(FIRST), saved(SECOND[1::2], date_format="%d/%m/%Y"))


def test_ids_that_were_saved_as_floats_are_the_same_people():
    table = centile.collect(saved(FIRST), saved(SECOND.astype({"id": float})))
    assert table.id.tolist() == ["11", "12", "13", "14"] * 2
    np.testing.assert_allclose(table.age, AGES)


def test_ids_with_other_decimals_stay_as_typed():
    ids = ["1.0", "1.1", "1.10", "2.0"]
    assert centile.collect(saved(FIRST.assign(id=ids)), saved(SECOND)).id.tolist()[:4] == ids


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("role", ["sex", "site"])
def test_an_empty_column_stacks_under_the_filled_one(role, step):
    table = centile.read(*[saved(FIRST), saved(SECOND.assign(**{role: None}))][::step])
    assert sorted(table.columns) == sorted(FIRST.columns)
    assert table[role].dropna().tolist() == FIRST[role].tolist()


@pytest.mark.parametrize(
    ("people", "cause"),
    [
        (FIRST[["id", "age"]][:0], "has no rows"),
        (FIRST[["age", "sex"]], "has no ID column"),
        (FIRST[["id", "age"]].assign(id=None), "'id' is empty"),
    ],
)
def test_a_file_with_no_ids_to_join_on_is_named(people, cause):
    with pytest.raises(centile.InputError, match=cause):
        centile.read(saved(FIRST[["id", "Left-Thalamus"]]), saved(people))
