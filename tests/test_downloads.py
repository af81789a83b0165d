"""Norms that are fetched by name, from a server of our own on loopback."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import centile
from centile.published import catalogue, downloads

# Synthetic tables of L, M and S stand in for the published files.
FILES = {
    f"charts/{name}.csv": f"age,L,M,S\n20,1,{median},0.1\n80,1,{median},0.1\n".encode()
    for name, median in (("height", 170), ("weight", 70))
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.split("/", 4)[-1]
        server.asked.append(self.path)
        fault = server.fault if path.endswith("weight.csv") else None
        if fault == "silent":
            server.done.wait(5)
            return
        if fault == "absent":
            self.send_error(404)
            return
        content = server.files[path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:9], "other": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        vars(own).update(files=FILES, fault=None, asked=[], done=threading.Event())
        threading.Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CENTILE_MIRROR", f"http://127.0.0.1:{own.server_port}/")
        monkeypatch.setenv("CENTILE_CACHE", str(tmp_path / "cache"))
        yield own
        own.done.set()
        own.shutdown()


@pytest.fixture
def synthetic(monkeypatch):
    checksums = {path: hashlib.sha256(content).hexdigest() for path, content in FILES.items()}
    monkeypatch.setattr(downloads.Download, "checksums", lambda _: checksums)


def at_hand():
    return centile.norms().set_index("name").at_hand.to_dict()


def test_norms_are_fetched_once_from_their_commit(server, synthetic, caplog):
    caplog.set_level("INFO", "centile")
    assert at_hand() == {"open": True, "pcn": False, "lifespan": False}
    assert server.asked == []
    assert centile.load("pcn").measures == ["height", "weight"]
    assert "GPL-3.0" in caplog.text
    assert "eLife" in caplog.text
    commit = catalogue.PUBLISHED["pcn"][0].commit
    assert server.asked == [
        f"/predictive-clinical-neuroscience/braincharts/{commit}/{path}" for path in FILES
    ]
    assert centile.load("PCN").measures == ["height", "weight"]
    assert len(server.asked) == 2
    assert at_hand() == {"open": True, "pcn": True, "lifespan": False}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("other", "checksum differs"), ("cut", "failed"), ("silent", "Timeout"), ("absent", "404")],
)
def test_a_failed_download_is_named_and_leaves_nothing_of_itself(
    server, synthetic, tmp_path, monkeypatch, fault, cause
):
    server.fault = fault
    with monkeypatch.context() as patch:
        patch.setattr(downloads, "TIMEOUT", 0.5 if fault == "silent" else 15)
        with pytest.raises(centile.InputError, match=f"weight.csv .*{cause}") as error:
            centile.load("pcn")
    assert "/charts/weight.csv" in str(error.value)
    assert "centile import" in str(error.value)
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["height.csv"]
    server.fault = None
    assert centile.load("pcn").measures == ["height", "weight"]
    assert sum(path.endswith("height.csv") for path in server.asked) == 1


def test_offline_the_files_can_be_put_in_place_by_hand(synthetic, tmp_path, monkeypatch):
    monkeypatch.setenv("CENTILE_CACHE", str(tmp_path))
    with pytest.raises(centile.InputError, match="fetch 2 files") as error:
        centile.load("pcn")
    assert str(tmp_path / "pcn") in str(error.value)
    for path, content in FILES.items():
        (tmp_path / "pcn" / path.split("/")[1]).write_bytes(content)
    assert centile.load("pcn").measures == ["height", "weight"]


def test_a_damaged_cache_is_mended(server, synthetic, tmp_path):
    centile.load("pcn")
    for file in (*tmp_path.rglob("*.centile"), *tmp_path.rglob("height.csv")):
        file.write_text("damaged")
    assert centile.load("pcn").curves(50, [30]).value.tolist() == pytest.approx([170, 70])


def test_a_cache_that_cannot_be_written_says_how_to_choose_another(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CENTILE_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(centile.InputError, match="CENTILE_CACHE"):
        centile.load("lifespan")


def test_the_pins_are_the_published_ones(shared):
    pinned = pd.read_csv(shared / "data/published_models/downloads.csv")
    for name, rows in pinned.groupby("norms"):
        download = catalogue.PUBLISHED[name][0]
        assert download.checksums() == dict(zip(rows.path, rows.sha256, strict=True))
        assert {*rows.repository, *rows.commit} == {download.repository, download.commit}


def test_pcn_by_name_is_as_it_is_listed(server, shared, tmp_path):
    folder, (download, size) = shared / "data/published_models/pcn", catalogue.PUBLISHED["pcn"]
    server.files = {p: (folder / p.split("/")[1]).read_bytes() for p in download.checksums()}
    assert catalogue.Size.of(centile.load("pcn").submodels) == size
    shutil.rmtree(tmp_path / "cache" / "pcn")
    assert "Licence: GPL-3.0" in centile.load("pcn").info()
    assert len(server.asked) == 5
