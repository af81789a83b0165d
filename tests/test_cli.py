import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import centile
from centile.cli import main


@pytest.fixture
def folder(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort.assign(notes="fine", flat=0).to_csv("cohort.tsv", sep="\t")
    assert main("fit cohort.tsv -o norms.centile --covariates icv".split()) == 0
    return tmp_path


def test_scoring_loads_nothing_that_only_other_commands_need(folder):
    script = "import sys, centile.cli as c; print(c.main(sys.argv[1:]), *sys.modules)"
    command = [sys.executable, "-c", script, *"score norms.centile cohort.tsv -o z.csv".split()]
    status, *loaded = subprocess.check_output(command, text=True).split()
    assert status == "0"
    unwanted = {"numba", "scipy.stats", "matplotlib", "centile.analysis", "centile.published"}
    assert not unwanted & {*loaded}


def test_numpy_tools_are_put_off_and_still_work(folder):
    script = """
import sys, centile.cli as c
c.main(sys.argv[1:])
print("numpy.f2py.f2py2e" in sys.modules, "numpy.testing._private" in sys.modules)
from numpy.testing import assert_equal
assert_equal(1, 1)
"""
    command = [sys.executable, "-c", script, *"score norms.centile cohort.tsv -o z.csv".split()]
    assert subprocess.check_output(command, text=True).split() == ["False", "False"]


def test_help_loads_no_heavy_package():
    script = "import sys, centile.cli as c; c.main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "cyclopts" in loaded
    assert not {"numpy", "pandas", "distributed"} & {*loaded}


def test_fit_says_what_it_took_and_left(capsys, folder):
    notes = capsys.readouterr()
    assert not notes.out
    for expected in ("Age: age", "Covariates: icv", "not numbers: notes", "row index", "flat"):
        assert expected in notes.err


def test_the_command_line_gives_pythons_numbers(folder, cohort):
    model = centile.fit(cohort.assign(flat=0), covariates=["icv"])
    assert main("score norms.centile cohort.tsv -o scores.csv".split()) == 0
    assert main("curves norms.centile -o c.tsv --centiles 5,50 --ages 30 --at sex=F".split()) == 0
    for path, expected in [
        ("scores.csv", model.score(cohort.assign(notes="fine", flat=0))),
        ("c.tsv", model.curves([5, 50], [30], {"sex": "F"})),
    ]:
        assert_frame_equal(centile.read(path), expected, check_dtype=False, check_exact=True)


def test_wide_scores_and_info(folder, capsys):
    assert main("score norms.centile cohort.tsv -o z.csv --wide --measures Left*".split()) == 0
    assert list(pd.read_csv("z.csv")) == ["row", "id", "Left-Hippocampus", "Left-Thalamus"]
    assert main("info norms.centile -o summary.csv".split()) == 0
    assert "a random effect of site" in capsys.readouterr().out
    assert list(pd.read_csv("summary.csv").status) == ["ok", "ok", "ok", "constant"]


def test_figures(folder):
    assert main("curves norms.centile -o c.csv --figure all.pdf --data cohort.tsv".split()) == 0
    assert (folder / "all.pdf").read_bytes().count(b"/Type /Page ") == 3
    assert main("curves norms.centile -o c.csv --figure a.png --measures *Amyg*".split()) == 0
    assert (folder / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv -o m", "absent.csv"),
        ("fit cohort.tsv -o m --age years", "no column 'years'"),
        ("fit cohort.tsv -o m --measures flat", "No measure"),
        ("fit cohort.tsv -o cohort.tsv", "in use"),
        ("fit norms.centile -o m", "norms.centile"),
        ("fit cohort.tsv", "--output"),
        ("fit cohort.tsv -o m --workers many", "workers must be"),
        ("score cohort.tsv cohort.tsv -o s.csv", "not a centile model"),
        ("score norms.centile cohort.tsv -o s.doc", "End it in"),
        ("score norms.centile cohort.tsv -o cohort.tsv/s.csv", "Cannot write"),
        ("curves norms.centile -o c.csv --figure a.png", "holds one chart"),
    ],
)
def test_faults_exit_with_2_and_leave_no_file(folder, capsys, command, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    capsys.readouterr()
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "centile", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--covariates" in done.stdout
    assert " numpy\n" not in done.stderr


def test_an_output_never_becomes_part_of_an_input_folder(cohort, tmp_path):
    centile.write(cohort, path := tmp_path / "cohort.csv")
    before = path.read_bytes()
    for name in ("cohort.csv", "all.csv"):
        assert main(["collect", str(tmp_path), "-o", str(tmp_path / name)]) == 2
    assert main(["collect", str(tmp_path), "-o", str(tmp_path / "out/all.csv")]) == 0
    assert path.read_bytes() == before
