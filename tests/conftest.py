import gc
import os
import shutil
import signal
import socket
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import centile

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # By default, collecting takes a fifteenth of the suite's time.
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers of `pytest -n` have a core each.


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def fcon1000(shared):
    return pd.read_csv(shared / "data/cohorts/fcon1000/fcon1000.csv")


@pytest.fixture(scope="session")
def cohort():
    """Synthetic. Tests must copy it before changing it."""
    return centile.synthetic_cohort(900, 6, ["Left-Hippocampus", "Left-Thalamus", "Right-Amygdala"])


@pytest.fixture(scope="session")
def abide_controls(shared):
    folder = shared / "data/cohorts/abide1"
    people = pd.read_csv(folder / "Phenotypic_V1_0b_preprocessed1.csv", index_col="FILE_ID")
    controls = people.loc[people.DX_GROUP == 2, ["AGE_AT_SCAN", "SEX", "SITE_ID"]]
    files = [folder / f"{side}.aparc_table_thickness.tsv" for side in ("lh", "rh")]
    thickness = pd.concat([pd.read_csv(file, sep="\t", index_col=0) for file in files], axis=1)
    return thickness.join(controls, how="inner").reset_index(drop=True)


@pytest.fixture(autouse=True)
def interruptible():
    """Some tests send Ctrl-C. A shell's background job ignores it, and dask-jobqueue takes it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def one_core_each():
    """Under `pytest -n` the cores are all busy, so only tests that ask for workers get them."""
    with pytest.MonkeyPatch.context() as patch:
        if "PYTEST_XDIST_WORKER" in os.environ:
            patch.setattr("centile.parallel._cores", lambda: 1)
        yield


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test may fetch from the real host, or touch the user's own cache."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("CENTILE_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("CENTILE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path)
        yield browser
        browser.close()
