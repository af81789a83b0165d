"""Hidden groups, pooled cohorts and bare sex codes. The data are synthetic unless from `shared`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import centile
from centile.cli import main
from centile.data.checks import reference_faults
from centile.data.dataset import make_dataset
from centile.data.measures import select_measures
from centile.data.selection import select_table
from centile.data.table import Table
from centile.options import Schema

NAMES = [
    f"{side}-{part}" for part in ("Thalamus", "Putamen", "Caudate") for side in ("Left", "Right")
]


def cohort(people=300, seed=0, sites="A", prefix="s"):
    """Skewed measures that share a size, and depend on age, sex and site."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": [f"{prefix}{k}" for k in range(people)]})
    table["age"], table["sex"] = rng.uniform(20, 80, people), rng.choice(["F", "M"], people)
    table["site"] = np.resize(list(sites), people)
    mean = 0.08 * (table.sex == "M") - 5e-5 * (table.age - 20) ** 2 + 0.03 * (table.site == "B")
    noise = (
        0.7 * rng.normal(size=(people, 1))
        + 0.714 * rng.standard_t(12, (people, len(NAMES))) / 1.095
    )
    table[NAMES] = 5000 * np.exp(mean.to_numpy()[:, None] + 0.07 * noise)
    return table


def faults(table):
    selection = select_table(Table(table), Schema())
    measures = select_measures(selection.table, None, selection.taken)[0]
    return list(reference_faults(make_dataset(selection, measures)))


def harmless(table, rng):
    columns = {}
    for k in range(20):
        shares = rng.dirichlet(np.ones(rng.integers(2, 7)))
        codes = rng.choice(len(shares), len(table), p=shares)
        columns[f"v{k}"] = [codes, np.array([*"abcdefg"])[codes], np.where(codes, codes, np.nan)][
            k % 3
        ]
    columns |= {
        "v0": (table.age // 20).astype(int),
        "v1": np.where(table.site == "A", "GE", "Siemens"),
    }
    return table.assign(**columns)


def test_harmless_columns_seldom_stop_a_table():
    rng = np.random.default_rng(0)
    tables = (harmless(cohort(rng.choice([60, 300, 900]), seed, "ABC"), rng) for seed in range(200))
    assert sum(bool(faults(table)) for table in tables) <= 2


def with_patients(seed, codes=("p", "q")):
    table, ill = cohort(seed=seed, sites="ABC"), np.arange(300) < 60
    table.loc[ill, NAMES[:3]] *= np.exp(-0.07)
    return table.assign(k7=np.where(ill, *codes))


@pytest.mark.parametrize("codes", [("p", "q"), (1, 0), (0.5, np.nan)])
def test_a_fifth_of_the_people_one_sd_lower_is_caught(codes):
    assert sum("'k7'" in "".join(faults(with_patients(seed, codes))) for seed in range(40)) >= 38


@pytest.mark.parametrize(
    "way",
    [{"where": "k7=q"}, {"where": "k7=*"}, {"covariates": "k7"}, {"ignore": "k7"}, {"site": "k7"}],
)
def test_each_way_that_is_offered_works(way):
    table = with_patients(0).assign(copy=lambda table: table.k7)
    with pytest.raises(centile.InputError, match=r"p \(60\), q \(240\).*--ignore"):
        centile.fit(table)
    assert centile.fit(table, method="ols", **way).people >= 240


@pytest.mark.parametrize(
    "command", [centile.evaluate, centile.compare, centile.harmonize, centile.cv_scores]
)
def test_every_use_of_a_reference_is_checked(command):
    with pytest.raises(centile.InputError, match="'k7'"):
        command(with_patients(0))
    assert "'k7' is not used" in str(centile.check(with_patients(0)))


def test_failed_scans_stop_nobody():
    table, row = cohort(), np.arange(300)
    table.loc[row < 20, NAMES] *= 0.6
    assert not faults(table.assign(check=np.where(row < 20, "fail", "ok"), redo=row < 8))


def coded(table, female, male):
    return table.assign(sex=table.sex.map({"F": female, "M": male}))


def test_opposite_sex_codes_are_named():
    a, b, c = (cohort(150, k, site, site) for k, site in enumerate("ABC"))
    with pytest.raises(centile.InputError, match="At the site C, the sexes differ"):
        centile.fit(pd.concat([coded(a, 0, 1), coded(b, 0, 1), coded(c, 1, 0)]))
    with pytest.raises(centile.InputError, match="table 1, table 2, the sexes differ"):
        centile.fit([coded(a, 0, 1), coded(b, 1, 0)])


def test_head_size_as_a_covariate_does_not_hide_which_way_the_sexes_differ():
    # Given head size, these sexes hardly differ, and their curves cross.
    table, options = centile.synthetic_cohort(2200, 5, 150, seed=2), {"covariates": "icv"}
    assert len(centile.fit(table, method="ols", **options).measures) == 150
    table.loc[table.site == "site01", "sex"] = table.sex.map({"F": "M", "M": "F"})
    with pytest.raises(centile.InputError, match="At the site site01, the sexes differ"):
        centile.fit(table, method="ols", **options)


@pytest.mark.parametrize("factor", [0.001, 3])
def test_a_site_in_other_units_is_named(factor):
    table = cohort(sites="ABC")
    table.loc[table.site == "C", NAMES[2]] *= factor
    with pytest.raises(centile.InputError, match=f"at the site C, {NAMES[2]}"):
        centile.fit(table)
    assert NAMES[2] not in centile.fit(table, ignore=NAMES[2], method="ols").measures


def test_infants_are_not_in_other_units():
    infants = cohort(60, 1, "I", "i").assign(age=np.linspace(0, 0.3, 60))
    infants[NAMES] /= 3
    assert not faults(pd.concat([cohort(), infants], ignore_index=True))


def test_cohorts_are_put_in_order_once_and_then_stack():
    a, b = cohort(120, 1).drop(columns="site"), cohort(120, 2).drop(columns="site")
    truth = centile.fit(
        pd.concat([a.assign(site="Oslo"), b.assign(site="Lund")]), measures=NAMES[0]
    )
    first = coded(a, 2, 1).assign(
        age=a.age * 12, DX_GROUP=2, **{f"test{k}": "x" for k in range(20)}
    )
    first = first.rename(columns={"id": "SubjID", "age": "AGE_AT_SCAN"})
    second = coded(b, 0, 1)[["id", "age", "sex", NAMES[0]]].assign(
        pathology="HC", **{f"q{k}": "y" for k in range(20)}
    )
    first = centile.collect(
        first, sex_codes="1=M,2=F", age_unit="months", set="site=Oslo", where="DX_GROUP=2"
    )
    second = centile.collect(second, sex_codes="0=F,1=M", set={"site": "Lund"})
    assert list(first)[:4] == list(second)[:4] == ["id", "age", "sex", "site"]
    pooled = centile.fit([first, second], measures=NAMES[0])
    assert pooled.people == 240
    assert pooled.curves().value.tolist() == pytest.approx(truth.curves().value.tolist())


def test_a_cohort_with_no_site_is_not_dropped():
    with pytest.raises(centile.InputError, match="Nobody in table 2 has a site"):
        centile.fit([cohort(60), cohort(60, 1, prefix="t").drop(columns="site")])


def test_two_id_columns_that_disagree():
    table = cohort(40)
    people = table[["age", "sex"]].assign(
        participant_id=table.id.to_numpy()[::-1], subject=table.id
    )
    scans = table[["id", NAMES[0]]]
    with pytest.raises(centile.InputError, match="match equally well"):
        centile.collect(scans, people)
    unusual = people.iloc[:, [2, 0, 1, 3]].set_axis(["code_b", "age", "sex", "code_a"], axis=1)
    with pytest.raises(centile.InputError, match="match equally well"):
        centile.collect(scans, unusual)
    assert centile.collect(scans, people, id="subject").age.tolist() == table.age.tolist()
    assert (
        centile.collect(scans.rename(columns={"id": "subject"}), people).age.tolist()
        == table.age.tolist()
    )


def test_one_option_leaves_out_people_whose_ages_conflict():
    table = cohort(80)
    files = [
        table[["id", "age", *NAMES]],
        table[["id", "age", "sex"]].assign(age=table.age + 9 * (table.index < 2)),
    ]
    with pytest.raises(centile.InputError, match=r"s0, s1.*--where 'age!='"):
        centile.fit(files)
    assert centile.fit(files, where="age!=", method="ols").people == 78


@pytest.fixture(scope="module")
def bare():
    return centile.fit(coded(cohort(500), 2, 1))


@pytest.mark.parametrize("women_and_men", [(1, 0), (2, 2), (100, 2)])
def test_bare_codes_that_cannot_be_checked_are_asked_about(bare, women_and_men):
    table = cohort(400, 3)
    table = pd.concat(
        table[table.sex == sex][:n] for sex, n in zip("FM", women_and_men, strict=True)
    )
    with pytest.raises(centile.InputError, match="--sex-codes 1=1,2=2"):
        bare.score(coded(table, 1, 2))
    right = bare.score(coded(table, 2, 1), sex_codes="1=1,2=2").z.tolist()
    assert bare.score(coded(table, 1, 2), sex_codes="1=2,2=1").z.tolist() == right
    assert bare.score(table, sex_codes="1=M,2=F").z.tolist() == right


def test_bare_codes_pass_where_they_are_checked_or_do_not_matter(bare):
    assert all(
        (bare.score(coded(cohort(50, seed), 2, 1)).status == "ok").any() for seed in range(10)
    )
    unisex = cohort(900).assign(sex=np.resize([1, 2], 900))
    assert set(centile.fit(unisex).score(unisex[:1]).status) == {"ok"}


def test_combining_bare_codes_asks_what_they_mean():
    table = cohort(400)
    a = centile.fit(coded(table, 0, 1), measures=NAMES[0])
    b = centile.fit(coded(table, 1, 0), measures=NAMES[1])
    with pytest.raises(centile.InputError, match="--sex-codes"):
        centile.combine(a, b)
    both = centile.combine(centile.combine(a, sex_codes="0=F,1=M"), b, sex_codes="0=M,1=F")
    expected = centile.fit(table, measures=NAMES[:2]).score(table).z
    assert both.score(table).z.tolist() == pytest.approx(expected.tolist(), abs=0.02)


def test_five_public_cohorts_become_one_reference(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "data/cohorts")
    cohorts = {
        "fcon": ("fcon1000/*.csv", "--sex-codes 0=F,1=M"),
        "abide": ("abide1/aseg* abide1/Pheno*", "--where DX_GROUP=2 --sex-codes 1=M,2=F"),
        "aomic": ("aomic_piop2/*aseg* aomic_piop2/participants.tsv", "--set site=AOMIC"),
        "qtim": ("qtim/fs5.3_ses-01.tsv qtim/participants.tsv", "--set site=QTIM"),
        "spine": ("spine_generic/*.xlsx spine_generic/*.tsv", "--where pathology=HC"),
    }
    files = [str(tmp_path / f"{name}.csv") for name in cohorts]
    for file, (patterns, options) in zip(files, cohorts.values(), strict=True):
        paths = [str(path) for pattern in patterns.split() for path in Path().glob(pattern)]
        assert main(["collect", *paths, *options.split(), "-o", file]) == 0
    with pytest.raises(centile.InputError, match=r"abide.csv, SubCortGrayVol \(3"):
        centile.fit(files)
    parts = "Thalamus Caudate Putamen Pallidum Hippocampus Amygdala Accumbens-area".split()
    model = centile.fit(
        files,
        measures=[f"{side}-{part}" for part in parts for side in ("Left", "Right")],
        covariates="icv",
    )
    assert set(model.summary().status) == {"ok"}
    assert model.summary().n.min() > 2900


def test_a_short_scale_that_goes_with_the_other_measures_is_no_hidden_group():
    rng = np.random.default_rng(0)
    ability = rng.normal(size=300)
    table = pd.DataFrame(
        {
            "age": rng.uniform(50, 80, 300),
            "recall": 20 + 3 * (ability + 0.6 * rng.normal(size=300)),
            "screen": np.clip(np.round(29 + 1.3 * ability), 25, 30),
        }
    )
    assert list(centile.fit(table).measures) == ["recall", "screen"]


@pytest.mark.parametrize(
    ("header", "value"), [("diagnosis", "AD"), ("Group", "Patient"), ("dx", "epilepsy")]
)
def test_a_table_of_patients_alone_is_not_taken_as_healthy(header, value):
    model, ill = centile.fit(cohort(sites="AB")), cohort(40, 1, "C", "p").assign(**{header: value})
    for work in (centile.fit, model.adapt):
        with pytest.raises(centile.InputError, match=f"'{header}' says {value}"):
            work(ill)
        assert work(ill, where=f"{header}=*").measures == model.measures
        for healthy in ("control", "CN", 2):
            assert work(ill.assign(**{header: healthy})).measures == model.measures
    assert len(model.adapt(cohort(40, 2, "C")).score(ill)) == 40 * len(NAMES)


def test_only_the_large_file_that_is_reversed_is_named():
    sizes = {"A": 900, "B": 700, "C": 120, "D": 120}
    a, *rest = (cohort(n, k, site, site) for k, (site, n) in enumerate(sizes.items()))
    table = pd.concat([coded(a, 1, 0), *(coded(each, 0, 1) for each in rest)], ignore_index=True)
    assert [fault.partition(", the sexes")[0] for fault in faults(table)] == ["At the site A"]
