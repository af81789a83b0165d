"""Run the manual's examples, each page in a folder of synthetic files."""

import re
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import centile
from centile.cli import COMMANDS, main

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    path.name: examples
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (examples := re.findall(r"```(sh|python)\n(.*?)```", path.read_text("utf-8"), re.DOTALL))
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    names = ["Left-Hippocampus", "Left-Thalamus", "Right-Thalamus"]
    cohort = centile.synthetic_cohort(300, 3, names, patients=15)
    controls, patients, new = cohort[:300], cohort[300:], cohort.assign(site="new")
    later = cohort[names] * np.random.default_rng(0).normal(1, 0.02, (315, 3))
    scans = cohort[["id", "age", "sex", "diagnosis"]][240:].assign(image=cohort.id + ".nii")
    tables = {
        "cohort": cohort,
        "controls": controls,
        "patients": patients,
        "new-controls": new[:6],
        "new-patients": new[300:],
        "visits": pd.concat([cohort, cohort.assign(age=cohort.age + 1, **later)]),
        "scans": scans,
    }
    for name, table in tables.items():
        centile.write(table, folder / f"{name}.csv")
    rng = np.random.default_rng(0)
    for name in [*scans.image, "mask.nii.gz"]:
        nib.Nifti1Image(rng.normal(9, 1, (2, 2, 2)), np.eye(4)).to_filename(folder / name)
    centile.write(cohort[["id", "age", "sex", "site"]][:40], folder / "demographics.xlsx")
    for person in cohort[:40].itertuples():
        (side := folder / "subjects" / person.id / "left").mkdir(parents=True)
        (side / "nucleiVols.txt").write_text(f"1-THALAMUS {person[-2]}\n2-AV {person[-3] / 50}\n")
    centile.fit(controls, covariates="icv").save(folder / "norms.centile")
    return folder


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = {}
    for language, text in EXAMPLES[page]:
        if language == "python":
            exec(text, names)
            continue
        for line in text.replace("\\\n", "").splitlines():
            if line.startswith("centile "):
                assert main(shlex.split(line)[1:]) == 0, line


def test_the_reference_names_every_command_and_function():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"| `{name}` |" not in text] == []
    assert [name for name in centile.__all__ if f"`centile.{name}`" not in text] == ["__version__"]
