"""What a program such as a web page needs: notes, progress and files, with no terminal or disk."""

import gzip
import inspect
import io
import logging
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import centile
from centile.cli import main


@pytest.fixture(scope="module")
def model(cohort):
    return centile.fit(cohort)


def test_notes_are_kept_on_the_result_and_are_what_the_terminal_shows(cohort, tmp_path, capsys):
    table = cohort.assign(flat=1.0)
    table.loc[3, "age"] = None
    centile.write(table, path := tmp_path / "table.csv")
    notes = centile.fit(path, measures=["flat", "Left-*"]).notes
    levels = {note.kind: note.level for note in notes}
    assert levels["roles"] == levels["read"] == "info"
    assert levels["left_out"] == levels["not_fitted"] == "warning"
    assert main(["fit", str(path), "--measures", "flat,Left-*", "-o", str(tmp_path / "m")]) == 0
    *shown, wrote = capsys.readouterr().err.splitlines()
    assert shown == [note.text for note in notes]
    assert wrote.startswith("Wrote")


def test_a_table_keeps_its_notes_beside_a_column_of_that_name(model, cohort, caplog):
    with caplog.at_level(logging.INFO, "centile"):
        scores = model.score(
            cohort.assign(notes="fine", age=cohort.age.mask(cohort.index == 0, 110))
        )
    notes = centile.notes_of(scores)
    assert [(r.kind, r.levelname.lower(), r.message) for r in caplog.records] == list(notes)
    assert "not_scored" in [note.kind for note in notes]
    assert set(scores.notes) == {"fine"}


def test_an_error_keeps_the_notes_before_it(model, cohort):
    with pytest.raises(centile.InputError, match="another unit") as caught:
        model.score(cohort.assign(**{name: cohort[name] / 1000 for name in model.measures}))
    assert "roles" in [note.kind for note in caught.value.notes]


def test_threads_do_not_share_notes(cohort):
    def headers_named(k):
        table = cohort.rename(columns={"age": f"years{k}"})
        text = " ".join(note.text for note in centile.fit(table, age=f"years{k}").notes)
        return [j for j in range(4) if f"years{j}" in text]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(headers_named, range(4))) == [[0], [1], [2], [3]]


def test_progress_is_a_callback(cohort, capsys):
    calls = []
    centile.cv_scores(cohort, method="ols", progress=lambda *call: calls.append(call))
    assert calls == [("Cross-scoring", done, 10) for done in range(11)]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "xlsx", "parquet"])
def test_tables_pass_through_open_files(cohort, ending):
    centile.write(cohort, stream := io.BytesIO(), ending)
    assert_frame_equal(centile.read(io.BytesIO(stream.getvalue())), cohort, check_dtype=False)


def test_a_whole_job_needs_no_disk(model, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people, volumes = (
        cohort[["id", "age", "sex", "site", "icv"]],
        cohort[["id", *model.measures[1:]]],
    )
    uploads = [
        io.StringIO(people.to_csv(index=False)),
        io.BytesIO(volumes.to_csv(index=False).encode()),
    ]
    model.save(file := io.BytesIO())
    file.seek(0)
    scores = centile.load(file).score(uploads, output=(table := io.StringIO()), wide=True)
    assert_frame_equal(scores, model.score(cohort, wide=True)[scores.columns], check_dtype=False)
    assert pd.read_csv(io.StringIO(table.getvalue())).shape == scores.shape
    centile.report(model, cohort, person=cohort.id[0], output=(page := io.StringIO()))
    assert cohort.id[0] in page.getvalue()
    model.curves(measures="Left-Thalamus", figure=(figure := io.BytesIO()))
    assert figure.getvalue().startswith(b"\x89PNG")
    lms = centile.import_model(io.StringIO("age,L,M,S\n10,1,5,0.1\n20,1,6,0.1"), name="y")
    assert lms.score(pd.DataFrame({"age": [15], "y": [5.5]})).z[0] == pytest.approx(0)
    assert not list(tmp_path.iterdir())


def test_a_mistyped_option_names_the_nearest(model, cohort, capsys):
    with pytest.raises(centile.InputError, match="Did you mean 'covariates'"):
        centile.fit(cohort, covariate="icv")
    with pytest.raises(TypeError, match="Did you mean 'threshold'"):
        model.score(cohort, treshold=5)
    assert main(["fit", "table.csv", "-o", "m", "--covariate", "icv"]) == 2
    assert "--covariates" in capsys.readouterr().err


def test_help_lists_each_option(capsys):
    assert "sex_codes" in inspect.signature(centile.fit).parameters
    assert main(["fit", "--help"]) == 0
    shown = " ".join(capsys.readouterr().out.replace("│", " ").split())
    assert "Say what the codes for sex mean" in shown
    assert "sex_codes: Say what the codes for sex mean" in centile.fit.__doc__


def test_awkward_open_files(model, cohort, tmp_path):
    with gzip.open(path := tmp_path / "scores.csv.gz", "wb") as file:
        scores = model.score(cohort[:2], output=file)
    assert pd.read_csv(path).shape == scores.shape
    with tempfile.NamedTemporaryFile() as file:
        centile.write(cohort, file)
        file.seek(0)
        assert len(centile.read(file)) == len(centile.read(file)) == len(cohort)
    with pytest.raises(centile.InputError, match="binary mode"):
        model.save(io.StringIO())
    with pytest.raises(centile.InputError, match="needs a path"):
        centile.check(cohort, output=io.BytesIO())


def test_curves_do_not_ignore_the_options_of_data(model):
    with pytest.raises(centile.InputError, match="--ages"):
        model.curves(age=50)
