import numpy as np
import pandas as pd

import centile
from centile.cli import main


def test_finds_what_was_planted():
    table = centile.synthetic_cohort(600, 4, 30, seed=3)
    table = table[~table.age.between(40, 55)].reset_index(drop=True)
    regions = list(table.filter(like="region"))
    table.loc[20, regions] = table.loc[10, regions]
    table.loc[40, regions] = table.loc[30, regions] + np.random.default_rng(0).normal(0, 8, 30)
    table.loc[5, "region2"], table.loc[[6, 7], "region3"], table.loc[8, "age"] = 0, np.nan, np.nan
    found = centile.check(table)
    assert found.duplicates[["row", "other_row", "likeness"]].values.tolist() == [
        [10, 20, "identical"],
        [30, 40, "very close"],
    ]
    assert [5, table.id[5], "region2"] in found.suspects[["row", "id", "column"]].values.tolist()
    assert found.missing.values.tolist() == [["region3", 2], ["age", 1]]
    assert ((found.thin_ages.from_age < 45) & (found.thin_ages.to_age > 50)).any()
    assert list(found.sites.people) == list(table.site.value_counts().sort_index())
    assert "Sex: sex" in str(found)


def test_the_command_writes_tables_and_figures(cohort, tmp_path, capsys):
    cohort.head(120).to_csv(tmp_path / "t.csv")
    assert main(["check", str(tmp_path / "t.csv"), "-o", str(tmp_path / "out")]) == 0
    assert "People by site" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out/sites.csv").people.sum() == 120
    assert {"ages.png", "site-map.png"} <= {path.name for path in (tmp_path / "out").iterdir()}


def test_works_without_ages_or_measures(cohort):
    assert "Age: no column" in str(centile.check(cohort.drop(columns=["age", "sex", "site"])))
    assert "Measures: none" in str(centile.check(cohort[["id", "age", "sex"]]))


def test_finds_fcon1000s_copied_scan(fcon1000):
    pairs = centile.check(fcon1000).duplicates[["id", "other_id"]].values.tolist()
    assert ["ICBM_sub10582", "ICBM_sub41546"] in pairs
    assert len(pairs) < 10
