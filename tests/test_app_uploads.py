import io
import zipfile

import pytest

from centile import InputError
from centile.web import uploads


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture
def receive(tmp_path):
    def receive(files):
        (job := tmp_path / "job").mkdir(exist_ok=True)
        uploads.receive([(name, io.BytesIO(data)) for name, data in files.items()], job / "in")
        found = (path for path in tmp_path.rglob("*") if not path.is_dir())
        return sorted(path.relative_to(job / "in").as_posix() for path in found)

    return receive


def test_no_name_leads_out_of_the_folder(receive, tmp_path):
    names = ["../../a.csv", "..\\..\\b.csv", f"{tmp_path}/c.csv", "C:\\d.csv", "x/../../e.csv"]
    link = zipfile.ZipInfo("link.csv")
    link.external_attr = 0o120777 << 16
    archive = zipped(dict.fromkeys(names, "x") | {link: str(tmp_path)})
    assert len(receive(dict.fromkeys([*names, "..", "f\0\n.csv"], b"x") | {"z.zip": archive})) == 13
    assert not [path for path in tmp_path.rglob("*") if path.is_symlink()]


def test_a_zip_is_unpacked_only_up_to_the_limits(receive, monkeypatch, tmp_path):
    monkeypatch.setattr(uploads, "MAX_BYTES", 2**20)
    monkeypatch.setattr(uploads, "MAX_FILES", 5)
    for members in ({"a.csv": bytes(2**23)}, {f"{k}.csv": "" for k in range(6)}):
        with pytest.raises(InputError, match="too much"):
            receive({"good.csv": b"x", "bomb.zip": zipped(members)})
    assert list((tmp_path / "job").iterdir()) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK and no more", "damaged"),
        (zipped({"a.csv": "x"}, zipfile.ZIP_BZIP2), "unusual way"),
        (zipped({"inner.zip": "x", "T1.mgz": "x"}), "no tables"),
        (zipped({"a/" * 40 + "a.csv": "x"}), "folders inside"),
        (zipped({"a.csv": "x", "a.csv/b.csv": "x"}), "Cannot keep"),
    ],
    ids=range(5),
)
def test_a_bad_zip_is_refused_with_its_cause(receive, content, cause):
    with pytest.raises(InputError, match=cause):
        receive({"bad.zip": content})


def test_a_folder_of_subjects_keeps_its_ages_and_loses_its_images(receive):
    inside = ["study/ages.csv", "study/s1/stats/aseg.stats", "study/s1/mri/T1.mgz"]
    archive = zipped(dict.fromkeys([*inside, "__MACOSX/study/._ages.csv"], "x"))
    assert receive({"any.zip": archive}) == ["ages.csv", "study/s1/stats/aseg.stats"]


def test_loose_stats_files_make_one_subject_even_if_they_come_apart(receive):
    receive({"aseg.stats": b"x"})
    found = receive({"stats/lh.aparc.stats": b"x"})
    assert found == ["subject/stats/aseg.stats", "subject/stats/lh.aparc.stats"]


def test_two_peoples_loose_stats_files_are_never_mixed(receive):
    receive({"aseg.stats": b"a", "lh.aparc.stats": b"a"})
    assert receive({"aseg.stats": b"b"}) == ["subject/stats/aseg.stats"]
    with pytest.raises(InputError, match="Two files"):
        receive({"aseg.stats": b"a", "stats/aseg.stats": b"b"})


def test_loose_stats_files_go_to_the_person_that_they_name(receive):
    ann, bob = b"# Title\n# subjectname ann\r\n", b"# subjectname ../bob\n"
    receive({"aseg.stats": ann, "lh.aparc.stats": bob})
    assert receive({"stats/aseg.stats": bob, "mri/lh.hippoSfVolumes-T1.v21.txt": b"x"}) == [
        "ann/stats/aseg.stats",
        "bob/mri/lh.hippoSfVolumes-T1.v21.txt",
        "bob/stats/aseg.stats",
        "bob/stats/lh.aparc.stats",
    ]


def test_one_name_with_two_head_sizes_is_two_people(receive, tmp_path):
    head = b"# subjectname out\n# Measure EstimatedTotalIntraCranialVol, eTIV, Size, %d.5, mm^3\n"
    ann, bob = head % 1400000, head % 1600000
    receive({"aseg.stats": ann, "lh.aparc.stats": bob})
    found = receive({"rh.aparc.stats": bob, "lh.aparc.stats": ann})
    assert [name.replace("/stats", "") for name in found] == [
        "out (2)/lh.aparc.stats",
        "out (2)/rh.aparc.stats",
        "out/aseg.stats",
        "out/lh.aparc.stats",
    ]
    (notice,) = uploads.receive([("aseg.stats", io.BytesIO(ann))], tmp_path / "job/in")
    assert notice.startswith("The new aseg.stats replaced")
    assert receive({"aseg.stats": ann}) == found
    with pytest.raises(InputError, match="either person"):
        receive({"wmparc.stats": b"# subjectname out\n", "rh.aparc.stats": b"# subjectname out\n"})
