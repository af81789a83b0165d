"""Run the manual's examples, each page in a folder of synthetic files.

An `output` block shows what the example before it prints. A line of `...` skips some lines.
"""

import io
import re
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import centile
from centile.cli import COMMANDS, main

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```(sh|python)\n(.*?)```(?:\s*```output\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"(-?\d[\d,]*(?:\.\d+)?)")
EXAMPLES = {
    path.name: examples
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (examples := EXAMPLE.findall(path.read_text("utf-8")))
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
        "young-adults": cohort.query("18 < age < 40")[:15],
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


def same_line(shown, printed):
    """Words must be equal. A decimal may be off in its last digit or by 1%, as on another BLAS."""
    ours, theirs = (NUMBER.split(" ".join(line.split())) for line in (shown, printed))
    if ours[::2] != theirs[::2]:
        return False
    for one, other in zip(ours[1::2], theirs[1::2], strict=True):
        decimals = len(one.partition(".")[2])
        a, b = (float(text.replace(",", "")) for text in (one, other))
        if abs(a - b) > max(1.5 * 10**-decimals if decimals else 0, 0.01 * abs(a)):
            return False
    return True


def shows(shown, printed):
    """Whether the lines that a page shows are the printed ones."""
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(shows(shown[1:], printed[k:]) for k in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and shows(shown[1:], printed[1:])


def run(language, text, names):
    """What a reader sees: a command's notes and results, or all that Python code prints."""
    with redirect_stdout(screen := io.StringIO()):
        if language == "python":
            exec(text, names)
            return screen.getvalue()
        with redirect_stderr(screen):
            for line in text.replace("\\\n", "").splitlines():
                if line.startswith("centile "):
                    assert main(shlex.split(line)[1:]) == 0, screen.getvalue()
    return screen.getvalue()


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_print_what_it_shows(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("COLUMNS", "100")  # pandas fits its tables to the terminal.
    names = {}
    for language, text, shown in EXAMPLES[page]:
        printed = run(language, text, names)
        assert not shown or shows(shown.splitlines(), printed.splitlines()), f"{text}\n{printed}"


def test_output_that_is_out_of_date_is_noticed():
    printed = ["Read 15 rows.", "z  -2.31", "Done."]
    assert shows(["...", "z -2.32", "..."], printed)
    for stale in (["...", "z -2.41", "..."], ["Read 16 rows.", "..."], ["Took 15 rows.", "..."]):
        assert not shows(stale, printed)
    assert not shows(printed[:2], printed)


def test_the_manual_gives_the_terms_of_the_brain_outlines():
    terms = (ROOT / "src/centile/reports/atlases.LICENSE").read_text("utf-8")
    assert terms in (ROOT / "docs/freesurfer-licence.md").read_text("utf-8")


def test_the_reference_names_every_command_and_function():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"| `{name}` |" not in text] == []
    assert [name for name in centile.__all__ if f"`centile.{name}`" not in text] == ["__version__"]
