"""What is written, what it may replace, and what happens when it cannot be."""

import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from samples import put

import centile
from centile.cli import main

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and file size limits")


@pytest.fixture(scope="module")
def people():
    return centile.synthetic_cohort(150, 2, 2)


@pytest.fixture(scope="module")
def model(people):
    return centile.fit(people)


def test_a_model_replaces_no_other_file_and_says_so_before_any_work(tmp_path, model):
    table, absent = put(tmp_path / "patients.csv", "id,age\na,3\n"), tmp_path / "absent.csv"
    with zipfile.ZipFile(foreign := tmp_path / "network.zip", "w") as archive:
        archive.writestr("model.json", '{"format": "layers-model"}')
    for file in (table, foreign):
        before = file.read_bytes()
        for call in (
            lambda output: model.save(output),
            lambda output: centile.fit(absent, output=output),
            lambda output: centile.fit(absent, images="scan", output=output),
            lambda output: model.adapt(absent, output=output),
            lambda output: centile.combine(absent, output=output),
            lambda output: centile.import_model(absent, output=output),
        ):
            with pytest.raises(centile.InputError, match="will not replace it"):
                call(output=file)
        assert file.read_bytes() == before


def test_the_command_refuses_before_it_reads(tmp_path, capsys):
    table = put(tmp_path / "patients.csv", "id,age\na,3\n")
    assert main(["fit", str(tmp_path / "absent.csv"), "-o", str(table)]) == 2
    assert "will not replace it" in capsys.readouterr().err


def test_a_model_replaces_an_empty_file_or_a_model(tmp_path, model):
    file = put(tmp_path / "anything", "")
    for _ in range(2):
        model.save(file)
        assert centile.load(file).measures == model.measures


@on_posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_rewritten_file_keeps_its_permissions(tmp_path, people, model, mode):
    for name, write in (("t.xlsx", lambda f: centile.write(people, f)), ("m", model.save)):
        (file := put(tmp_path / name, "")).chmod(mode)
        write(file)
        assert file.stat().st_size and file.stat().st_mode & 0o777 == mode
    centile.write(people, tmp_path / "new.csv")
    assert (tmp_path / "new.csv").stat().st_mode == put(tmp_path / "usual", "").stat().st_mode


FULL_DISK = """
import gc, resource
from pathlib import Path
import matplotlib.figure, centile.api.models
from centile.cli import main

resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))
tables = [f"score m t.csv -o o.{end}" for end in ("csv", "tsv.gz", "xlsx", "parquet")]
curves = "curves m --ages 50 --centiles 50 --measures *1 -o k.csv --figure f."
others = ["curves m --ages 50 --centiles 50 -o k.xlsx", "fit t.csv -o n", "report m -o r.html"]
for command in tables + [curves + end for end in ("pdf", "png", "svg")] + others:
    assert main(command.split()) == 2, command
    gc.collect()
"""


@on_posix
def test_a_full_disk_is_an_ordinary_error(tmp_path, people, model):
    model.save(tmp_path / "m")
    centile.write(people, tmp_path / "t.csv")
    put(tmp_path / "o.xlsx", "earlier")
    run = [sys.executable, "-c", FULL_DISK]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.count("Cannot write") == 10
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "o.xlsx", "t.csv"]
    assert (tmp_path / "o.xlsx").read_text() == "earlier"


@pytest.mark.parametrize("site", ["Oslo", "Oslo, east"])
def test_a_long_table_is_written_as_a_short_one_is(tmp_path, site):
    short = pd.DataFrame({"age": [0.1 + 0.2, None, -0.0, 0.0, 61.0, 1e-30], "site": site})
    centile.write(short, tmp_path / "short.csv")
    centile.write(pd.concat([short] * 4_000), tmp_path / "long.csv")
    header, *rows = (tmp_path / "short.csv").read_text().splitlines()
    assert (tmp_path / "long.csv").read_text().splitlines() == [header, *rows * 4_000]


def test_scores_that_several_workers_format_come_in_order(tmp_path, people, model, monkeypatch):
    monkeypatch.setattr("centile.io.writing.CELLS_AT_ONCE", 1)
    monkeypatch.setattr("centile.io.writing.BATCHES_AT_ONCE", 2)
    monkeypatch.chdir(tmp_path)
    model.save("m")
    centile.write(pd.concat([people] * (5_000 // len(people))), "t.parquet")
    centile.write(model.score("t.parquet", workers=1), "one.csv")
    assert main(["score", "m", "t.parquet", "-o", "three.csv", "--workers", "3"]) == 0
    assert (tmp_path / "three.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()
