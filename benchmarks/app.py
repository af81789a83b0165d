"""How long the app takes from a click to its result, in Chromium."""

import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable

import psutil
from harness import FCON1000, SHARED
from playwright.sync_api import Locator, Page, sync_playwright

from centile.web.server import running

BERT = SHARED / "data/formats/freesurfer/v6/bert"
times: dict[str, list[tuple[float, float]]] = defaultdict(list)


def cpu() -> float:
    """Of the app and its workers, which is nearly the same on a busy machine."""
    workers = [
        each for each in psutil.Process().children() if "centile.web.worker" in each.cmdline()
    ]
    return time.process_time() + sum(sum(each.cpu_times()[:4]) for each in workers)


def timed(name: str, click: Callable[[], None], result: Locator) -> None:
    start, used = time.perf_counter(), cpu()
    click()
    result.wait_for()
    times[name].append((time.perf_counter() - start, cpu() - used))


def one_round(tab: Page, base: str) -> None:
    verdict = tab.frame_locator("iframe").locator(".verdict")
    tab.goto(f"{base}/new/score")
    tab.locator("[webkitdirectory]").nth(0).set_input_files(BERT)
    tab.get_by_text("Score these people").click()
    tab.get_by_label("Age of").fill("28")
    tab.get_by_label("Sex of").select_option("M")
    timed("One FreeSurfer folder's report", tab.get_by_text("Continue").click, verdict)

    tab.goto(f"{base}/new/build")
    tab.locator("[type=file]").first.set_input_files(FCON1000)
    build = tab.get_by_text("Build the norms")
    timed("Looking over fcon1000", tab.get_by_text("Look at the data").click, build)
    for code, sex in enumerate("FM"):
        tab.locator("[name=means]:visible").nth(code).select_option(sex)
    timed("Fitting fcon1000", build.click, tab.get_by_text("Your norms are ready"))
    timed("Checking that fit", lambda: None, tab.locator(".verdict"))


with running() as (address, _), sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    tab = browser.new_page(viewport={"width": 1280, "height": 720})
    tab.set_default_timeout(300_000)
    tab.goto(address)
    time.sleep(10)  # The workers warm up while a user reads and chooses.
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        one_round(tab, address.partition("/?")[0])
for name, each in times.items():
    wall, used = map(statistics.median, zip(*each, strict=True))
    print(f"{name}: {wall:.1f} s, and {used:.1f} s of CPU")
