"""How a person's page prints in Chromium, and how often it calls a healthy change unusual."""

import logging
import re
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from harness import FCON1000, SHARED, abide
from playwright.sync_api import Page, sync_playwright

import centile

PEOPLE, FOLDS = 6, 4
NIMH = SHARED / "data/cohorts/nimh_cz_longitudinal/LNM_data.csv"
CODES = {"sex_codes": "F=0,M=1"}


def sheets(tab: Page) -> int:
    return len(re.findall(rb"/Type /Page\b", tab.pdf(prefer_css_page_size=True)))


def print_some(tab: Page, name: str, model: centile.Model, table: pd.DataFrame, **options) -> None:
    """People with no findings, and those with the most."""
    found = model.findings(table, **options).drop_duplicates("id", keep="last")
    found = found.dropna(subset="finding").sort_values("regions", key=lambda r: r.str.len())
    healthy = found[~found["finding"].astype(bool)].sample(PEOPLE, random_state=0)
    for kind, people in {"no findings": healthy, "most findings": found.tail(PEOPLE)}.items():
        whole, first = [], []
        with tempfile.TemporaryDirectory() as folder:
            ids = list(people["id"])
            for file in centile.report(model, table, person=ids, output=folder, **options):
                tab.goto(file.as_uri())
                whole.append(sheets(tab))
                tab.add_style_tag(content=".next, footer { display: none }")
                first.append(sheets(tab))
        print(f"{name}, {len(model.measures)} measures, {kind}: {whole} sheets; summary {first}")


def unusual_changes(norms: centile.Model, table: pd.DataFrame) -> None:
    """Each control's page is from norms that were adapted without them."""
    ids, unusual = table.groupby("group")["sub_id"].unique(), {"control": [], "patient": []}
    for k in range(FOLDS):
        held = table["sub_id"].isin(ids["control"][k::FOLDS])
        model = norms.adapt(table[~held], where="group=control", **CODES)
        for group, marks in unusual.items():
            with tempfile.TemporaryDirectory() as folder:
                person = list(ids[group][k::FOLDS])
                files = centile.report(model, table, person=person, output=Path(folder), **CODES)
                marks += ["Unusual (*)" in file.read_text("utf-8") for file in files]
    for group, marks in unusual.items():
        print(f"NIMH-CZ, {group}: {sum(marks)} of {len(marks)} have an unusual change")


def main() -> None:
    logging.disable()
    fcon1000, visits = centile.read(FCON1000), pd.read_csv(NIMH)
    thickness = centile.fit(fcon1000, measures="*_thickness")
    unusual_changes(thickness, visits)
    with sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        adapted = thickness.adapt(visits, where="group=control", **CODES)
        print_some(tab, "NIMH-CZ", adapted, visits, **CODES)
        model = centile.fit(fcon1000, covariates="icv", laterality=True)
        print_some(tab, "fcon1000", model, fcon1000)
        table = abide("*[cg]_table*.tsv")
        print_some(tab, "ABIDE", centile.fit(table, where="DX_GROUP=2"), table)


if __name__ == "__main__":
    main()
