import json
import re
import zipfile
from dataclasses import fields
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import centile
from centile.model.file import MODEL_FORMAT

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def saved(cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "norms.centile"
    centile.fit(cohort).save(path)
    return path


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.centile")), ids=lambda path: path.name)
def test_released_models_still_give_their_scores(path):
    """Never regenerate these files: they stand for the models that users have saved."""
    model, expected = centile.load(path), pd.read_csv(path.with_suffix(".scores.csv"))
    scores = model.score(RELEASED / "synthetic-people.csv")
    assert_frame_equal(scores[expected.columns], expected, check_dtype=False, rtol=1e-6)
    assert (model.curves().status == "ok").any()
    assert set(model.summary().measure) == set(expected.measure)


def test_a_released_model_of_images_still_gives_its_maps(tmp_path):
    people, expected = (
        pd.read_csv(RELEASED / f) for f in ("synthetic-people.csv", "format-1-images.z.csv")
    )
    people["image"] = [tmp_path / f"{name}.nii" for name in people.id]
    for path, values in zip(people.image, people[expected.columns].to_numpy(), strict=True):
        nib.Nifti1Image(values.reshape(1, 1, 2), np.eye(4)).to_filename(path)
    index = centile.load(RELEASED / "format-1-images.maps").score(people, output=tmp_path)
    found = [nib.load(tmp_path / name).get_fdata().ravel() for name in index["map"]]
    assert np.array(found) == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_there_are_released_models_of_each_format():
    headers = (zipfile.ZipFile(path).read("model.json") for path in RELEASED.glob("*.centile"))
    versions = {json.loads(header)["format_version"] for header in headers}
    assert versions == set(range(1, MODEL_FORMAT.version + 1))


@pytest.mark.parametrize("options", [{"covariates": "icv"}, {"family": "gg", "mu": "poly(age, 2)"}])
def test_a_reloaded_model_is_the_same(cohort, tmp_path, options):
    model = centile.fit(cohort.assign(flat=1), **options)
    model.save(tmp_path / "m")
    again = centile.load(tmp_path / "m")
    assert_frame_equal(again.score(cohort), model.score(cohort), check_exact=True)
    assert_frame_equal(again.curves(), model.curves(), check_exact=True)
    assert_frame_equal(again.summary(), model.summary())
    assert again.info() == model.info()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (('"format_version": 2', '"format_version": 99'), "Upgrade centile"),
        (("centile-model", "other"), "not a centile model"),
        (('"shash-centred"', '"os.system"'), "damaged"),
        (('"type": "scale"', '"type": "Popen"'), "damaged"),
        (('"icv", ', ""), "damaged"),
        (('"site05"]', '"site05", "site06"]'), "damaged"),
        (('"count": 2', '"count": 2000000000'), "damaged"),
    ],
)
def test_a_wrong_header_is_refused(saved, tmp_path, change, cause):
    def edit(name, content):
        return content.decode().replace(*change) if name == "model.json" else content

    with pytest.raises(centile.InputError, match=cause):
        centile.load(rewritten(saved, tmp_path / "m", edit))


def test_damaged_files_are_refused(saved, tmp_path):
    whole = saved.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", b"age,y\n1,2\n", whole[:middle], flipped):
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(centile.InputError, match="not a centile model, or is damaged"):
            centile.load(tmp_path / "m")
    with pytest.raises(centile.InputError, match="No such file"):
        centile.load(tmp_path / "absent")


def test_a_pickled_array_is_refused(saved, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}] * 4, dtype=object))

    def swap(name, content):
        return (tmp_path / "objects.npy").read_bytes() if name.endswith(".n.npy") else content

    with pytest.raises(centile.InputError, match="damaged"):
        centile.load(rewritten(saved, tmp_path / "m", swap))


def test_the_format_holds_every_field_of_every_record():
    for record in MODEL_FORMAT.records.values():
        assert sorted(record.keys.values()) == sorted(field.name for field in fields(record.kind))


def test_the_file_holds_tags_and_no_class_names(saved):
    with zipfile.ZipFile(saved) as archive:
        tags = set(re.findall(r'"type": "(.*?)"', archive.read("model.json").decode()))
    assert {"submodel", "regression"} <= tags
    assert all(tag.islower() for tag in tags)
