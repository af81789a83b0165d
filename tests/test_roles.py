"""Roles by header and values, --where, and each visit's age. All the data are synthetic."""

import numpy as np
import pandas as pd
import pytest

import centile
from centile.cli import main

Y = "Left-Thalamus"


@pytest.fixture(scope="module")
def table():
    return (
        centile.synthetic_cohort(240, 3, [Y])
        .drop(columns="icv")
        .query("age > 18")
        .reset_index(drop=True)
    )


@pytest.fixture(scope="module")
def model(table):
    return centile.fit(table)


def roles_of(data, **options):
    notes = centile.fit(data, method="ols", measures=Y, **options).notes
    line = next(note.text for note in notes if note.text.startswith("ID:"))
    return {part.split(": ")[0].lower(): part.split(": ")[1] for part in line.split("; ")}


@pytest.mark.parametrize(
    ("role", "header", "codes"),
    [
        ("sex", "q17", {}),
        ("sex", "M/F", {}),
        ("sex", "PTGENDER", {"F": "Female", "M": "Male"}),
        ("sex", "demo_sex_v2", {"F": 2, "M": 1}),
        ("site", "Institution name", {}),
        ("site", "site_id_l", {}),
        ("age", "AgeAtExam", {}),
    ],
)
def test_a_role_is_found_under_another_header(table, role, header, codes):
    assert roles_of(table.replace(codes).rename(columns={role: header}))[role] == header


def test_an_unusual_age_header_gives_its_unit_to_fits_and_scores(table, model):
    months = table.assign(age=table.age * 12).rename(columns={"age": "age_at_mri_months"})
    assert centile.fit(months).score(months).z.tolist() == pytest.approx(
        model.score(table).z.tolist(), abs=0.01
    )


def test_a_header_does_not_count_against_the_values(table):
    rng, bare = np.random.default_rng(0), table.drop(columns=["site", "sex"])
    bare[Y] = rng.normal(7000, 500, len(table))
    odd = {"scanner": "n/a", "center": rng.normal(size=len(table)), "SES": table.index % 5 + 1}
    odd |= {
        "partner_sex": np.resize(["F", "M"], len(table)),
        "lesion_site": "left",
        "age_at_onset": 9,
        "married": "M",
    }
    found = roles_of(bare.assign(**odd))
    assert (found["sex"], found["site"], found["age"]) == ("no column", "no column", "age")
    assert "visit" not in found


def test_a_social_class_does_not_take_part_in_a_join(table):
    people = table.drop(columns=Y).assign(SES=table.index % 5 + 1)
    assert centile.fit([table[["id", Y]].assign(visit=1), people]).people == len(table)


def test_two_unusual_headers_that_differ_stop_the_run(table):
    two = table.rename(columns={"age": "age_t1"}).assign(age_t2=table.age + 4)
    with pytest.raises(centile.InputError, match="any of age_t1, age_t2"):
        centile.fit(two)
    assert roles_of(two, age="age_t2")["age"] == "age_t2 (not age_t1)"


def test_fit_and_score_choose_the_same_age(table, model):
    both = table.assign(age_at_scan=table.age, age=table.age - 15)
    assert roles_of(both)["age"] == "age_at_scan (not age)"
    assert model.score(both).age.tolist() == table.age.tolist()
    assert centile.fit(both, age="age").score(both).age.tolist() == both.age.tolist()


@pytest.mark.parametrize(
    ("header", "groups"),
    [
        ("pathology", ["none", "MS"]),
        ("clinical_diagnosis", [0, 1]),
        ("status", ["CN", "AD"]),
        ("x", ["control", "PD"]),
    ],
)
def test_a_diagnosis_stops_a_fit_even_with_no_effect(table, header, groups):
    mixed = table.assign(group="all", **{header: np.resize(groups, len(table))})
    with pytest.raises(centile.InputError, match=f"'{header}' has several groups"):
        centile.fit(mixed)
    assert centile.fit(mixed, where={header: groups[0]}, method="ols").people == -(-len(table) // 2)


def test_other_columns_of_groups_stop_nothing(table):
    harmless = {"country": ["CN", "US"], "marital_status": ["yes", "no"], "family_dx": ["AD", "no"]}
    harmless |= {"dx": ["HC", "control"]}
    more = table.assign(**{name: np.resize(cells, len(table)) for name, cells in harmless.items()})
    assert centile.fit(more, method="ols").people == len(table)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("CDR<0.5", "a"),
        ("CDR <= 0.5", "ab"),
        (["CDR>0", "CDR<2"], "bc"),
        ("CDR>=1", "cd"),
        ("CDR=0,", "ae"),
        ("CDR=0.50", "b"),
        ("CDR!=", "abcd"),
        ("CDR!=0,1", "bde"),
        (["CDR=0", "CDR=2"], "ad"),
        ({"CDR": [None, 2]}, "de"),
        ("Hand (1=R)=1", "ace"),
    ],
)
def test_where(where, ids):
    rows = pd.DataFrame(
        {"id": [*"abcde"], "CDR": [0, 0.5, 1, 2, None], "Hand (1=R)": [1, 2, 1, 2, 1]}
    )
    assert "".join(centile.collect(rows, where=where).id) == ids


@pytest.mark.parametrize(
    "where", ["age", "<3", "sex<3", "age<__import__('os')", "age>1 and age<9", "age>900"]
)
def test_a_bad_condition_is_refused(table, where):
    with pytest.raises(centile.InputError, match="--where"):
        centile.collect(table, where=where)


def test_a_mistyped_exclusion_lets_no_patient_in(table):
    with pytest.raises(centile.InputError, match="several groups"):
        centile.fit(table.assign(dx=np.resize(["HC", "AD"], len(table))), where="dx!=ADD")


@pytest.fixture(scope="module")
def visits(table):
    """With each visit's true age, and the years since the first."""
    rng, first = (
        np.random.default_rng(1),
        table.query("age < 75")[:40].assign(visit="first", gap=0.0),
    )
    gap = rng.uniform(1.5, 4, 40)
    later = first.assign(
        visit="second", gap=gap, age=first.age + gap, **{Y: first[Y] + rng.normal(0, 80, 40)}
    )
    return pd.concat([first, later], ignore_index=True)


def dates(visits, form):
    return (pd.Timestamp("2011-03-20") + pd.to_timedelta(visits.gap * 365.25, "D")).dt.strftime(
        form
    )


TIMES = {
    "found years": lambda v: (
        {"Years_bl": v.gap, "Month": (v.gap * 2).round() * 6, "years_education": 12},
        {},
    ),
    "found days": lambda v: ({"days_since_baseline": (v.gap * 365.25).where(v.gap > 0)}, {}),
    "ISO dates": lambda v: ({"EXAMDATE": dates(v, "%Y-%m-%d")}, {}),
    "day first": lambda v: ({"scan date": dates(v, "%d/%m/%Y")}, {}),
    "named": lambda v: ({"lag": v.gap * 12}, {"elapsed": "lag", "elapsed_unit": "months"}),
    "an age for the visit": lambda v: ({"age_visit_months": v.age * 12}, {}),
}


@pytest.mark.parametrize("kind", TIMES)
def test_where_compares_each_visits_age(visits, kind):
    columns, options = TIMES[kind](visits)
    at_first = visits.groupby("id").age.transform("min")
    typed = visits.assign(age=at_first, **columns).drop(columns="gap")
    limit = at_first[0] + 0.55  # Between this person's visits
    chosen = centile.collect(typed, where=f"age>{limit}", **options)
    expected = visits[visits.age > limit]
    assert len(expected) > np.sum(at_first > limit)
    assert [*zip(chosen.id, chosen.visit, strict=True)] == [
        *zip(expected.id, expected.visit, strict=True)
    ]


@pytest.mark.parametrize(
    ("header", "options", "where", "ids"),
    [
        ("age", {"age_unit": "months"}, "age<3", "ab"),
        ("AGE", {"age_unit": "months"}, ["Age>=1.5", "age<=10"], "bc"),
        ("interview_age", {}, "age<3", "ab"),
        ("scan_age_months", {}, "age<3", "ab"),
        ("interview_age", {}, "interview_age<30", "a"),
        ("age", {"age_unit": "months"}, "age=30", "b"),
    ],
)
def test_where_takes_age_in_years_and_other_headers_as_typed(header, options, where, ids):
    rows = pd.DataFrame({"id": [*"abcde"], header: [2, 30, 120, 400, None]})
    assert "".join(centile.collect(rows, where=where, **options).id) == ids


def test_where_names_the_visits_that_it_leaves_out_for_want_of_an_age(visits):
    typed = visits.assign(age=visits.groupby("id").age.transform("min")).drop(columns="gap")
    chosen = centile.collect(typed, where="age<200")
    assert set(chosen.visit) == {"first"}
    assert any("leaves out 40 rows with no age" in note.text for note in centile.notes_of(chosen))


@pytest.mark.parametrize("kind", TIMES)
def test_each_visit_gets_its_own_age(model, visits, kind):
    columns, options = TIMES[kind](visits)
    baseline = visits.assign(age=np.tile(visits.age[:40], 2), **columns).drop(columns="gap")
    assert model.score(baseline, **options).age.tolist() == pytest.approx(
        visits.age.tolist(), abs=0.005
    )
    later = centile.collect(baseline, where="visit=second", **options)
    assert later.age.tolist() == pytest.approx(visits.age[40:].tolist(), abs=0.005)


def test_whole_year_ages_get_exact_gaps(model, visits):
    floored = visits.assign(age=np.floor(visits.age)).rename(columns={"gap": "years_from_baseline"})
    assert model.change(floored).years.tolist() == pytest.approx(visits.gap[40:].tolist())


def test_exact_ages_are_left_alone(model, visits):
    given = visits.rename(columns={"gap": "Years_bl"})
    assert model.score(given).age.tolist() == visits.age.tolist()


def test_labels_that_are_times_give_ages(model, visits):
    labelled = visits.assign(age=np.tile(visits.age[:40], 2), visit=np.repeat(["bl", "m24"], 40))
    assert model.change(labelled.drop(columns="gap")).years.tolist() == pytest.approx(
        [2] * 40, abs=0.01
    )


def test_one_age_is_never_copied_to_later_visits(model, visits):
    files = [visits[["id", "visit", Y]], visits[:40][["id", "age", "sex", "site"]]]
    assert model.score(files).status.tolist() == ["ok"] * 40 + ["missing"] * 40
    with pytest.raises(centile.InputError, match="--elapsed"):
        model.change(files)
    assert set(model.change(files, elapsed="none").years) == {0}


def test_a_lone_later_visit_asks(model, visits):
    alone = visits[40:41].rename(columns={"gap": "Years_bl"})
    with pytest.raises(centile.InputError, match="--elapsed Years_bl"):
        model.score(alone)
    assert model.score(alone, elapsed="Years_bl").age[0] == pytest.approx(
        (alone.age + alone.Years_bl).item()
    )


def test_unclear_dates_are_not_guessed(model, visits):
    unclear = visits.assign(
        age=np.tile(visits.age[:40], 2), date=np.repeat(["01/02/2020", "01/11/2020"], 40)
    )
    with pytest.raises(centile.InputError, match="day or the month first"):
        model.score(unclear.drop(columns="gap"))


def test_ages_come_from_dates_of_birth(model, table):
    one = table[:1].drop(columns="age").assign(date_of_birth="1970-01-01", scan_date="2020-07-02")
    assert model.score(one).age[0] == pytest.approx(50.5, abs=0.01)


def test_check_counts_people_and_scans(visits, tmp_path, capsys):
    centile.write(visits, tmp_path / "visits.csv")
    assert main(["check", str(tmp_path / "visits.csv")]) == 0
    assert "40 people (80 scans)" in capsys.readouterr().out


def at_baseline(visits):
    return visits.assign(age=np.tile(visits.age[:40], 2)).drop(columns="gap")


@pytest.mark.parametrize("header", ["PATNO", "record_id", "Hospital Number", "Patient"])
def test_a_number_for_each_person_is_the_id(visits, header):
    numbered = visits.drop(columns=["id", "site", "gap"]).assign(
        **{header: np.tile(range(3001, 3041), 2)}
    )
    model = centile.fit(numbered, method="ols")
    assert (model.people, model.measures) == (40, [Y])


def test_other_columns_are_not_the_time_since_baseline(model, visits):
    others = {"Left-Caudate": 2100 + visits.gap.round(), "years_since_last_scan": visits.gap}
    others |= {"processing_date": dates(visits, "%Y-%m-%d"), "scan_date": "9999-12-31"}
    assert set(model.score(at_baseline(visits).assign(**others)).status[40:]) == {"missing"}


def test_each_file_has_its_own_kind_of_age(model, visits):
    copied = at_baseline(visits).assign(Years_bl=visits.gap).drop(columns="visit")
    own = visits.assign(id=visits.id + "b").drop(columns=["gap", "visit"])
    assert model.score([copied, own]).age.tolist() == pytest.approx([*visits.age] * 2)


def test_a_first_visit_with_no_scan_still_dates_the_others(model, visits):
    people = at_baseline(visits).drop(columns=Y).assign(scan_date=dates(visits, "%Y-%m-%d"))
    ages = model.score([visits[40:][["id", "visit", Y]], people]).age
    assert ages.tolist() == pytest.approx(visits.age[40:].tolist(), abs=0.005)
    scan = visits[:1][[Y]].assign(id=f"{visits.id[0]}_ses-m48")
    assert model.score([scan, people[:1][["id", "age", "sex", "site"]]]).age[0] == pytest.approx(
        visits.age[0] + 4, abs=0.01
    )


def test_collected_ages_are_not_moved_again(model, visits):
    later = centile.collect(at_baseline(visits).assign(Years_bl=visits.gap), where="visit=second")
    assert model.score(later).age.tolist() == pytest.approx(visits.age[40:].tolist())


def test_studies_that_number_people_alike_and_name_visits_differently(visits):
    women = visits.assign(sex="F", id=np.tile(range(40), 2)).drop(columns="gap")
    a, b = (
        women.assign(site=s, visit=np.repeat(v, 40))
        for s, v in (("a", ["bl", "fu"]), ("b", [1, 2]))
    )
    assert centile.fit([a, b.assign(age=b.age + 5)], method="ols").people == 80


def test_patients_do_not_pass_as_a_site_or_behind_a_filter_of_blanks(table):
    groups = np.resize(["controls", "patients"], len(table))
    with pytest.raises(centile.InputError, match="'dataset' has several groups"):
        centile.fit(table.drop(columns="site").assign(dataset=groups))
    with pytest.raises(centile.InputError, match="'dx' has several groups"):
        centile.fit(table.assign(dx=groups), where="dx!=")


def test_collect_refuses_codes_that_are_not_the_tables(table):
    with pytest.raises(centile.InputError, match="has the codes 1, 2"):
        centile.collect(table.replace({"M": 1, "F": 2}), sex_codes="0=F,1=M")
