"""The totals that published charts expect, and what a model of many charts says of a table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import centile
from centile.api.model import Model
from centile.data import atlases
from centile.data.headers import meaning
from centile.notes import collecting
from centile.published.lifespan import CREDIT, measure_names

DK = [word.split("/")[0] for word in atlases.DK.split()]


def charts(medians, method="lifespan"):
    """Synthetic, with a submodel for each measure, as the lifespan charts have."""
    rows = [(n, age, m) for k, (n, m) in enumerate(medians.items()) for age in (0, 90 + k)]
    table = pd.DataFrame(rows, columns=["measure", "age_years", "M"]).assign(L=1, S=0.1)
    parts = centile.import_model(table).submodels
    return Model([replace(part, method=method, credit=CREDIT) for part in parts])


def values(model, **columns):
    scores = model.score(pd.DataFrame({"age": [30], **columns}))
    return dict(zip(scores.measure, scores.value, strict=True))


def test_totals_come_from_whichever_parts_a_table_has():
    medians = {"GMV": 5e5, "WMV": 5e5, "sGMV": 6e4, "TCV": 1e6, "Ventricles": 1e4}
    model = charts(medians | {"meanCT2": 2.5, "totalSA2": 1.7e5, "Hippocampus": 4e3})
    whole = {"CortexVol": 5e5, "CorticalWhiteMatterVol": 4e5, "SubCortGrayVol": 6e4}
    assert values(model, **whole, VentricleChoroidVol=9e3, TotalGrayVol=7e5) == {
        "GMV": 5e5,
        "WMV": 4e5,
        "sGMV": 6e4,
        "TCV": 9e5,
        "Ventricles": 9e3,
    }
    sizes = {
        "Lateral-Ventricle": 5e3,
        "Inf-Lat-Vent": 0,
        "choroid-plexus": 500,
        "cerebral cortex": 2e5,
    }
    sides = {f"{side} {name}": size for name, size in sizes.items() for side in ("left", "right")}
    assert values(model, **sides) == {"GMV": 4e5, "Ventricles": 11e3}

    enigma = {f"{side}_{name}_thickavg": 2.4 + (side == "L") / 5 for name in DK for side in "LR"}
    enigma |= {"LThickness": 2.3, "RThickness": 2.3, "LSurfArea": 8e4, "RSurfArea": 9e4}
    enigma |= {"LLatVent": 5e3, "RLatVent": 5e3, "Lhippo": 4000, "Rhippo": 4200}
    expected = {"meanCT2": 2.5, "totalSA2": 1.7e5, "Hippocampus": 4100}
    assert values(model, **enigma) == pytest.approx(expected)
    dkt = {name.replace("_thick", "_DKT_thick"): value for name, value in enigma.items()}
    assert "meanCT2" not in values(model, **dkt)


def test_a_tables_own_total_wins_unless_it_is_a_sum_of_sides():
    model, sides = charts({"GMV": 5e5, "Hippocampus": 4e3}), {"Lhippo": 4000, "Rhippo": 4200}
    own = {"GMV": 5.2e5, "Hippocampus": 4150}
    assert values(model, **own, **sides, CortexVol=5e5) == own
    assert values(model, Hippocampus=8200, **sides) == {"Hippocampus": 4100}


def test_a_users_own_measures_are_never_worked_out():
    model = charts({"GMV": 7e5, "Hippocampus": 8e3, "Lhippo": 4e3}, "lms-table")
    assert values(model, CortexVol=5e5, Lhippo=4000, Rhippo=4200) == {"Lhippo": 4000}


def test_a_part_that_cannot_be_real_leaves_its_total_empty():
    people = pd.DataFrame({"age": 30, "Lhippo": 4000, "Rhippo": [4200, 0, -99, 4.2, np.nan]})
    assert charts({"Hippocampus": 4e3}).score(people).status.tolist() == ["ok", *["missing"] * 4]


@pytest.mark.parametrize("name", ["sGMV", "SubCortGrayVol"])
def test_freesurfer_5s_subcortical_grey_is_another_measure(name):
    people = pd.DataFrame({"age": 30, "SubCortGrayVol": [61_000, 170_000]})
    assert charts({name: 6e4}).score(people).status.tolist() == ["ok", "missing"]
    assert charts({"SubCortGrayVol": 1.8e5}).score(people[1:]).status.tolist() == ["ok"]


def test_a_model_of_many_charts_says_each_thing_once():
    names = [f"lh_{name}_thickness" for name in DK[:12]]
    people = pd.DataFrame({"age": [30, 30, 30, 150]} | dict.fromkeys(names[:10], 2.5))
    people[names[:2]] *= 1000
    model = charts(dict.fromkeys(names, 2.5))
    with collecting() as notes:
        scores = model.score(people)
    assert [note.kind for note in notes if note.level == "warning"] == ["not_scored", "implausible"]
    assert "No scores for 6 values" in notes[-1].text
    assert "The table has 10 of the 12 measures." in [note.text for note in notes]
    assert (scores.status == "ok").sum() == 3 * 8
    people[names[2:10]] *= 1000
    with pytest.raises(centile.InputError, match="another unit"):
        model.score(people)


def test_all_the_lifespan_files_make_one_model_of_real_measures(shared):
    paths = (
        pd.read_csv(shared / "data/published_models/downloads.csv").query("norms=='lifespan'").path
    )
    names = [
        n for path in paths for n in measure_names(re.sub(r".*FIT_|(Transformed)?\.\w+$", "", path))
    ]
    assert len(set(map(meaning, names))) == len(names) > 2 * len(paths)
    assert [name for name in names if "CC_Central" in name] == ["CC_Central"]
    assert {"Left-Accumbens", "lh_cuneus_area", "rh_cuneus_volume", "cuneus_thickness"} < {*names}


def test_the_totals_are_those_that_the_lifespan_charts_were_fitted_on(shared):
    """At one of their own studies the mean z is 0. Other usual definitions give 0.5 to 4."""
    folder = shared / "data/published_models/brainchart/refitted"
    totals = ["GMV", "WMV", "sGMV", "TCV", "Ventricles", "meanCT2", "totalSA2"]
    model = centile.import_model(*(folder / f"FIT_{name}.rds" for name in totals))
    assert {part.credit.name for part in model.submodels} == {"lifespan"}
    cohort = shared / "data/cohorts/aomic_piop2"
    people = centile.read(*cohort.glob("*[cg]_measure*.tsv"), cohort / "participants.tsv")
    study = {"site": "published:AOMIC_PIOP2", "fs_version": "FS6_T1"}
    z = model.score(people, set=study, wide=True)[totals]
    assert z.mean().tolist() == pytest.approx([0] * 7, abs=0.15)
