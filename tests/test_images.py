import signal
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import centile
from centile.cli import main
from centile.io.images import VOXEL_STATUSES
from centile.model import images

SHAPE, AFFINE = (4, 3, 2), np.diag([2.0, 2, 3, 1])
AXIS = nib.cifti2.BrainModelAxis.from_mask(np.ones(24), name="cortex_left")
KINDS = {
    ".nii.gz": lambda v: nib.Nifti1Image(v.reshape(SHAPE), AFFINE),
    ".mgz": lambda v: nib.MGHImage(v.reshape(-1, 1, 1), np.diag([1, 1, 1 + v[5], 1])),
    ".func.gii": lambda v: nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(v)]),
    ".dscalar.nii": lambda v: nib.Cifti2Image(v[None], (nib.cifti2.ScalarAxis(["a"]), AXIS)),
}


def flat(path):
    image = nib.load(path)
    return np.ravel(image.agg_data() if str(path).endswith(".gii") else image.get_fdata())


def study(folder, suffix=".nii.gz", people=120, patients=0, kind=None):
    """Voxel 0 is constant and voxel 1 is empty. Patients have lost voxels 10 to 12."""
    table = centile.synthetic_cohort(people, 4, 24, patients=patients)
    values = table.filter(like="region").to_numpy(dtype=np.float32, copy=True)
    values[:, 0], values[:, 1] = 0, np.nan
    values[people:, 10:13] -= 200
    table = table.drop(columns=table.filter(like="region").columns).assign(scan=table.id + suffix)
    for name, own in zip(table.scan, values, strict=True):
        KINDS[kind or suffix](own).to_filename(folder / name)
    table.to_csv(folder / "people.csv", index=False)
    return table.assign(scan=[str(folder / name) for name in table.scan]), values


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("centile.io.images.BLOCK_VOXELS", 16)


@pytest.mark.parametrize("suffix", KINDS)
def test_a_voxel_scores_as_its_column_would(tmp_path, suffix):
    table, values = study(tmp_path, suffix)
    people, model = str(tmp_path / "people.csv"), str(tmp_path / "m.centile")
    assert main(["fit", people, "--images", "scan", "-o", model]) == 0
    assert main(["score", model, people, "--images", "scan", "-o", str(tmp_path / "z")]) == 0
    columns = table.join(pd.DataFrame(values.astype(float)).add_prefix("v"))
    expected = centile.fit(columns, measures="v*").score(columns, wide=True).iloc[:, 2:]
    path = tmp_path / f"z/{table.id[7]}_z{suffix}"
    assert flat(path) == pytest.approx(expected.iloc[7].to_numpy(), abs=1e-6, nan_ok=True)
    assert type(nib.load(path)) is type(nib.load(table.scan[7]))
    status = flat(tmp_path / f"m-maps/status{suffix}").astype(int)
    assert [VOXEL_STATUSES[k] for k in status[:3]] == ["constant", "too_few", "ok"]
    if suffix == ".nii.gz":
        assert np.array_equal(nib.load(path).affine, AFFINE)
    if suffix == ".dscalar.nii":
        assert nib.load(path).header.get_axis(1) == AXIS
    assert str(tmp_path).encode() not in (tmp_path / "m.centile").read_bytes()
    assert not list(tmp_path.glob("**/centile-scratch*")) + list(tmp_path.glob("*.unfinished"))


def test_a_voxel_is_drawn_by_its_index_or_its_name(tmp_path):
    table, _ = study(tmp_path)
    model = centile.fit(table, images="scan", method="ols")
    for voxel in [(3, 2, 1), ((3, 2, 1),), ("voxel 23",)]:
        assert model.plot(*voxel, centiles=50).get_suptitle() == "voxel 23"
    for voxel in [(5,), (4, 0, 0), (0.5, 1, 1), (0, 0, 0)]:
        with pytest.raises(centile.InputError, match="no fit at"):
            model.plot(*voxel)
    with pytest.raises(centile.InputError, match="takes no data"):
        model.plot(3, 2, 1, data=table)


def test_faults_in_images_are_named(tmp_path, caplog):
    table, values = study(tmp_path)
    (tmp_path / f"{table.id[3]}.nii.gz").write_bytes(b"cut short")
    KINDS[".nii.gz"](np.float32(np.arange(24) > 19)).to_filename(tmp_path / "mask.nii")
    model = centile.fit(table, images="scan", mask=tmp_path / "mask.nii")
    assert f"{table.id[3]}.nii.gz is damaged" in caplog.text
    assert model.summary().n.tolist() == [119] * 4
    assert model.curves(3, 2, 1, centiles=50, ages=40).value.between(800, 1200).all()
    assert model.score(table[2:4], output=tmp_path / "z").status.tolist() == ["ok", "missing"]
    for image, cause in [
        (nib.Nifti1Image(values[0].reshape(2, 3, 4), AFFINE), "odd.nii has shape 2x3x4, not 4x3x2"),
        (nib.Nifti1Image(values[0].reshape(SHAPE), -AFFINE), "odd.nii has another affine"),
    ]:
        image.to_filename(tmp_path / "odd.nii")
        odd = table.assign(scan=[str(tmp_path / "odd.nii"), *table.scan[1:]])
        with pytest.raises(centile.InputError, match=cause):
            centile.fit(odd, images="scan")
        with pytest.raises(centile.InputError, match=cause):
            model.score(odd[:1], output=tmp_path / "odd")
    KINDS[".nii.gz"](values[0] / 1000).to_filename(tmp_path / "odd.nii")
    with pytest.raises(centile.InputError, match="another unit"):
        model.score(odd[:1], output=tmp_path / "odd")


def test_a_run_resumes_but_not_from_other_data(tmp_path, monkeypatch):
    table, values = study(tmp_path)
    calls, fit_submodel = [], images.fit_submodel

    def fit(stop=None, **options):
        def counted(*arguments, **keywords):
            calls.append(1)
            if len(calls) == stop:
                raise KeyboardInterrupt
            return fit_submodel(*arguments, **keywords)

        calls.clear()
        monkeypatch.setattr(images, "fit_submodel", counted)
        centile.fit(table, images="scan", output=tmp_path / "m", workers=1, **options)
        return len(calls)

    for change, expected in [(None, 1), ("options", 2), ("values", 2)]:
        with pytest.raises(KeyboardInterrupt):
            fit(stop=2)
        if change == "values":
            KINDS[".nii.gz"](values[0] + 1).to_filename(table.scan[0])
        assert fit(**({"method": "ols"} if change == "options" else {})) == expected


def test_groups_find_the_planted_voxels(tmp_path):
    study(tmp_path, people=200, patients=30)
    people, model, cv, z, out = (str(tmp_path / n) for n in ("people.csv", "m", "cv", "z", "out"))
    options = ["--images", "scan", "--where", "diagnosis=control", "--cv-scores", cv]
    assert main(["fit", people, *options, "-o", model]) == 0
    assert main(["score", model, people, "-o", z]) == 0
    assert main(["groups", z, cv, "--control", "control", "-o", out]) == 0
    assert np.flatnonzero(flat(tmp_path / "out/patient_q.nii.gz") < 0.001).tolist() == [10, 11, 12]
    assert main(["predict", z, cv, "--control", "control", "-o", out]) == 2
    assert main(["score", model, people, "-o", cv]) == 2
    next((tmp_path / "z").glob("*00229_z*")).unlink()
    assert centile.groups([z, cv], control="control", output=out).n.tolist() == [200, 29]
    assert main(["curves", model, "-o", str(tmp_path / "c.csv")]) == 2


def test_adapting_images_equals_adapting_columns(tmp_path):
    table, values = study(tmp_path, people=200)
    table.loc[180:, "site"] = "new"
    columns = table.join(pd.DataFrame(values.astype(float)).add_prefix("v"))
    by_column = centile.fit(columns[:180], measures="v*").adapt(columns[180:])
    centile.fit(table[:180], images="scan").adapt(
        table[180:], maps=tmp_path, cv_scores=tmp_path / "cv"
    ).save(tmp_path / "m")
    model = centile.load(tmp_path / "m")
    (name,) = model.score(table[190:191], output=tmp_path / "z")["map"]
    expected = by_column.score(columns[190:191], wide=True).iloc[0, 2:].to_numpy(dtype=float)
    assert flat(tmp_path / "z" / name) == pytest.approx(expected, abs=2e-3, nan_ok=True)
    assert flat(tmp_path / "new_shift.nii.gz") == pytest.approx(
        by_column.sites["shift"], abs=2e-3, nan_ok=True
    )
    assert np.nanstd(flat(tmp_path / "cv" / name)) > np.nanstd(expected)
    assert "adapted, with controls: new" in model.info()


def test_maps_replace_only_those_of_a_like_run(tmp_path, monkeypatch):
    table, _ = study(tmp_path)
    model, folder = centile.fit(table, images="scan"), tmp_path / "z"
    model.score(table[:2], output=folder)
    (name, *_) = model.score(table[:3], output=folder)["map"]
    with pytest.raises(centile.InputError, match="3 maps of other scans"):
        model.score(table[3:5], output=folder)
    with pytest.raises(centile.InputError, match="replace the images"):
        model.score(table[:1].assign(scan=str(folder / name)), output=folder, guards=False)
    with pytest.raises(centile.InputError, match="is a file"):
        centile.fit(table, images="scan", cv_scores=folder / name)
    monkeypatch.setattr(images, "_written", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.score(table[:3], output=folder)
    assert not (folder / "scores.csv").exists()


def test_maps_are_named_by_visit_or_by_file(tmp_path):
    table, _ = study(tmp_path)
    model, two = centile.fit(table, images="scan"), table[:2]
    visits = model.score(two.assign(id="a", visit=[2, 1]), output=tmp_path / "a")
    assert visits["map"].tolist() == ["a_2_z.nii.gz", "a_1_z.nii.gz"]
    unnamed = model.score(two[["scan", "age", "sex", "site"]], output=tmp_path / "b", id="scan")
    assert unnamed["map"].tolist() == [f"{own}_z.nii.gz" for own in two.id]


@pytest.mark.parametrize("suffix", [".mgz", ".func.gii"])
def test_the_other_hemisphere_is_refused(tmp_path, suffix):
    table, values = study(tmp_path, ".lh" + suffix, kind=suffix)
    model = centile.fit(table, images="scan")
    assert model.score(table[:1], output=tmp_path / "z").status[0] == "ok"
    image, path = KINDS[suffix](values[0]), tmp_path / f"rh.thickness{suffix}"
    if suffix != ".mgz":
        image.darrays[0].meta["AnatomicalStructurePrimary"] = "CortexRight"
        path = tmp_path / f"other{suffix}"
    image.to_filename(path)
    with pytest.raises(centile.InputError, match="another hemisphere"):
        model.score(table[:1].assign(scan=str(path)), output=tmp_path / "z")


def test_notes_are_of_the_whole_image(tmp_path, caplog):
    table, values = study(tmp_path)
    KINDS[".nii.gz"](values[5] * 0).to_filename(table.scan[5])
    centile.fit(table, images="scan")
    assert f"{table.id[5]} (100% of voxels)" in caplog.text
    assert "voxel 1" not in caplog.text
    with pytest.raises(centile.InputError, match="No voxel could be fitted"):
        centile.fit(table[:3], images="scan")


def test_the_folds_resume_too(tmp_path, monkeypatch):
    table, _ = study(tmp_path)
    options = {"images": "scan", "output": tmp_path / "m", "cv_scores": tmp_path / "cv"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(images, "_written", lambda *_: signal.raise_signal(signal.SIGINT))
        centile.fit(table, workers=1, **options)
    calls, fit = [], images.fit_submodel
    monkeypatch.setattr(images, "fit_submodel", lambda *a, **k: calls.append(1) or fit(*a, **k))
    centile.fit(table, workers=1, **options)
    assert len(calls) == 4 * 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no request to stop")
def test_a_run_that_is_told_to_stop_leaves_no_copy_of_the_images(tmp_path):
    study(tmp_path)
    arguments = ["fit", "people.csv", "--images", "scan", "--cv-scores", "cv", "-o", "m"]
    with subprocess.Popen([sys.executable, "-m", "centile", *arguments], cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob("centile-scratch*/*.npy")):
            time.sleep(0.002)
        process.terminate()
    assert process.returncode == 130
    assert not list(tmp_path.glob("**/*.npy"))


def with_mesh(values):
    array, count = nib.gifti.GiftiDataArray, values.size
    points = array(np.ones((count, 3), "f4"), "pointset")
    faces = array(np.zeros((2 * count - 4, 3), "i4"), "triangle")
    return nib.GiftiImage(darrays=[faces, points, array(values)])


def test_surfaces_as_cat12_and_freesurfer_write_them(tmp_path, caplog):
    table, values = study(tmp_path, ".func.gii")
    model, one = centile.fit(table, images="scan"), table[:1]
    expected = model.score(one, output=tmp_path / "z").z[0]

    def scored(model, name):
        return model.score(one.assign(scan=str(tmp_path / name)), output=tmp_path / "z").iloc[0]

    for shape in ((24,), (24, 1), (1, 24)):
        with_mesh(values[0].reshape(shape)).to_filename(tmp_path / "mesh.thickness.gii")
        assert scored(model, "mesh.thickness.gii").z == expected
    nib.GiftiImage(darrays=with_mesh(values[0]).darrays[:2]).to_filename(tmp_path / "central.gii")
    assert scored(model, "central.gii").status == "missing" and "holds a mesh" in caplog.text

    names = [f"{own}.lh.thickness" for own in table.id]
    for name, own in zip(names, values, strict=True):
        nib.freesurfer.write_morph_data(tmp_path / name, own)
    model = centile.fit(table.assign(scan=[str(tmp_path / name) for name in names]), images="scan")
    KINDS[".mgz"](values[0]).to_filename(tmp_path / "lh.mgz")
    assert scored(model, names[0]).z == scored(model, "lh.mgz").z == pytest.approx(expected)
    (tmp_path / "lh.cut").write_bytes((tmp_path / names[0]).read_bytes()[:-4])
    assert scored(model, "lh.cut").status == "missing" and "is cut short" in caplog.text
    with pytest.raises(centile.InputError, match="another hemisphere"):
        scored(model, (tmp_path / names[0]).rename(tmp_path / "rh.thickness").name)


def test_an_image_is_looked_for_beside_its_own_table_only(tmp_path, monkeypatch, caplog):
    table, values = study(tmp_path)
    monkeypatch.chdir(tmp_path)
    model, two = centile.fit(table, images="scan"), pd.read_csv("people.csv")[:2]
    expected = model.score(two, output="here").z.tolist()
    for k, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        two[k : k + 1].assign(scan=two.scan[0]).to_csv(f"{name}/t.csv", index=False)
    assert model.score("b/t.csv", output="none").status.tolist() == ["missing"]
    assert "the current folder's" in caplog.text
    with pytest.raises(centile.InputError, match="No image could be read"):
        model.adapt("b/t.csv")
    for k, name in enumerate("ab"):
        KINDS[".nii.gz"](values[k]).to_filename(tmp_path / name / two.scan[0])
    assert model.score(["a/t.csv", "b/t.csv"], output="both").z.tolist() == expected
    # Demographics in the current folder do not make it the images' folder.
    two.drop(columns="scan").to_csv("ages.csv", index=False)
    two[1:][["id"]].assign(scan=two.scan[0]).to_csv("b/t.csv", index=False)
    for data in (["ages.csv", "b/t.csv"], ["b", "ages.csv"]):
        assert model.score(data, output="joined").z.dropna().tolist() == expected[1:]


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
def test_maps_keep_their_permissions_and_a_model_spares_a_table(tmp_path):
    table, _ = study(tmp_path)
    model, folder = centile.fit(table, images="scan"), tmp_path / "z"
    model.score(table[:1], output=folder)
    for file in folder.iterdir():
        file.chmod(0o640)
    model.score(table[:1], output=folder)
    assert [file.stat().st_mode & 0o777 for file in folder.iterdir()] == [0o640] * 2
    with pytest.raises(centile.InputError, match="will not replace it"):
        model.save(tmp_path / "people.csv")


def test_maps_of_a_group_with_no_controls_of_its_age_have_no_p(tmp_path):
    table, _ = study(tmp_path, people=80)
    table["arm"] = np.where(table["age"] > table["age"].median(), "old", "young")
    centile.fit(table, images="scan", method="ols").score(table, output=tmp_path / "z")
    found = centile.groups(tmp_path / "z", group="arm", control="young", output=tmp_path / "out")
    assert found["status"].tolist() == ["controls", "confounded_with_age"]
    assert np.isnan(flat(tmp_path / "out/old_p.nii.gz")).all()
    assert np.isfinite(flat(tmp_path / "out/old_shift.nii.gz")).any()
