"""The healthy people behind the model `open`, as one table under FreeSurfer's usual names.

docs/open.md lists the files, with their origins and terms.
"""

from pathlib import Path

import pandas as pd

import centile
from centile.data import atlases

ICV = "eTIV"
PAIRED = """
    Thalamus Caudate Putamen Pallidum Hippocampus Amygdala Accumbens-area VentralDC
    Lateral-Ventricle Inf-Lat-Vent Cerebellum-Cortex Cerebellum-White-Matter
""".split()
# SubCortGrayVol and TotalGrayVol are not here, as FreeSurfer 5.1 adds up other structures in them.
VOLUMES = [
    *(f"{side}-{name}" for name in PAIRED for side in ("Left", "Right")),
    *"3rd-Ventricle 4th-Ventricle Brain-Stem BrainSegVolNotVent".split(),
    *(
        f"{side}{name}Vol"
        for name in ("Cortex", "CerebralWhiteMatter")
        for side in ("lh", "rh", "")
    ),
]
YOUNGEST_THICKNESS = 16
"""Only QTIM has younger people. Their surfaces have more defects, and do not thin with age."""
OLDEST, OLDEST_DESTRIEUX = 45, 40
"""Past these ages there are a few people, then a gap, and then only one scanner's."""
RETEST_YEARS = 3.5 / 12


def cortical(structures: str, kind: str) -> list[str]:
    names = [word.split("/")[0] for word in structures.split()]
    return [f"{side}_{name}_{kind}" for side in ("lh", "rh") for name in names]


MEAN_THICKNESS = cortical("MeanThickness", "thickness")
DK_THICKNESS = cortical(atlases.DK, "thickness")
DK_SIZES = [*cortical(atlases.DK + "WhiteSurfArea", "area"), *cortical(atlases.DK, "volume")]
DESTRIEUX = cortical(atlases.DESTRIEUX, "thickness")
MEASURES = [ICV, *VOLUMES, *MEAN_THICKNESS, *DK_THICKNESS, *DK_SIZES, *DESTRIEUX]
_USUAL = {centile.region(name): name for name in MEASURES}


def healthy_scans(folder: Path) -> pd.DataFrame:
    """One row for each scan. `cohort` is the study, and `site` its scanner or protocol."""
    table = pd.concat([read(folder) for read in (qtim, aomic, openneuro, spine)], ignore_index=True)
    table["id"] = table["cohort"] + ":" + table["id"]
    table["site"] = "published:" + table["site"]
    table["visit"] = table["visit"].fillna(1).astype(int)
    table.loc[table["age"] < YOUNGEST_THICKNESS, MEAN_THICKNESS + DK_THICKNESS] = float("nan")
    table.loc[table["age"] >= OLDEST_DESTRIEUX, DESTRIEUX] = float("nan")
    return table[table["sex"].notna() & (table["age"] < OLDEST)].reset_index(drop=True)


def _scans(table: pd.DataFrame, **facts: object) -> pd.DataFrame:
    """Some tables have a region twice, with zeros under one of its spellings."""
    known = table[[name for name in table if centile.region(name) in _USUAL]].astype(float)
    values = known.where(known > 0).T.groupby(lambda name: _USUAL[centile.region(name)]).first().T
    return pd.concat([pd.DataFrame(facts), values], axis=1)


def _tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


def qtim(folder: Path) -> pd.DataFrame:
    people, visits = _tsv(folder / "qtim/participants.tsv"), []
    # Ages are rounded down, so they cannot show the few months before a retest.
    first = people["age"] + 0.5
    second = (people["age_ses02"] + 0.5).mask(people["group"] == 1, first + RETEST_YEARS)
    for visit, age in enumerate([first, second], 1):
        table = _tsv(folder / f"qtim/fs5.3_ses-0{visit}.tsv")
        table = table.rename(columns=lambda name: name.replace("_gmvol", "_volume"))
        protocol = people[f"ses0{visit}_T1w_acq"].map({1: "QTIM-coronal", 2: "QTIM-sagittal"})
        facts = {"age": age, "sex": people["sex"], "family": people["family_id"], "site": protocol}
        facts = {name: column.reindex(table.index) for name, column in facts.items()}
        visits.append(_scans(table, id=table.index, cohort="QTIM", visit=visit, **facts))
    return pd.concat(visits)


def aomic(folder: Path) -> pd.DataFrame:
    files = sorted((folder / "aomic_piop2").glob("data-*.tsv"))
    table = pd.concat(map(_tsv, [folder / "aomic_piop2/participants.tsv", *files]), axis=1)
    table, name = table.loc[:, ~table.columns.duplicated()], "AOMIC-PIOP2"
    return _scans(table, id=table.index, cohort=name, site=name, age=table.age, sex=table.sex)


def openneuro(folder: Path) -> pd.DataFrame:
    """ds003416 has only young children, so their age cannot be told from their scanner."""
    folder /= "openneuro_transfer"
    halves = [pd.read_csv(folder / f"OpenNeuroTransfer_ct_{half}.csv") for half in ("tr", "te")]
    table = pd.concat(halves).set_index("sub_id")
    controls = _tsv(folder / "ds003653_participants.tsv").query("group == 'HC'").index
    healthy = table["site"].isin(["ds000222", "ds003469", "ds003826"])
    table = table[healthy | table.index.isin(controls.str.replace("sub-", "sub-ds003653"))]
    sex = table["sex"].map({0: "F", 1: "M"})
    return _scans(table, id=table.index, cohort=table.site, site=table.site, age=table.age, sex=sex)


def spine(folder: Path) -> pd.DataFrame:
    """Its scanners have 2 to 11 people each, so they are pooled by maker to hide everyone."""
    folder /= "spine_generic"
    table = pd.read_excel(folder / "fs-measurements.xlsx", engine="calamine", index_col=0)
    table = table.rename(
        columns=dict(zip(["thickness-lh", "thickness-rh"], MEAN_THICKNESS, strict=True))
    )
    table = table.join(_tsv(folder / "participants.tsv"), how="inner")
    # Some volunteers went to several scanners, under a new ID at each.
    person = ["sex", "age", "height", "weight"]
    ill = table["pathology"].eq("DCM").groupby([table[c] for c in person], dropna=False)
    table = table[~ill.transform("any") & ~table.duplicated(person)]
    name = "spine-generic"
    site = f"{name}-" + table["manufacturer"]
    return _scans(table, id=table.index, cohort=name, site=site, age=table.age, sex=table.sex)
