"""Draw the manual's pictures, all from synthetic data.

    python tools/make_pictures.py

It needs Chromium on the PATH. The figures of Bozek et al. come from `centile simulate --paper`.
"""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.stats import norm

import centile
from centile.cli import main
from centile.web.server import running

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH = 1100


def examples(page: str, heading: str = "") -> list[tuple[str, str]]:
    """The language and text of a page's examples, from the heading on."""
    text = (DOCS / page).read_text("utf-8")
    return re.findall(r"```(sh|python)\n(.*?)```", text[text.index(heading) :], re.DOTALL)


def run(blocks: list[tuple[str, str]]) -> None:
    names = {"centile": centile}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        elif any(main(shlex.split(line)[1:]) for line in text.splitlines()):
            raise SystemExit(f"This example failed: {text}")


def keep(picture: str, name: str) -> None:
    """Put a picture in the manual, with few enough colours to be a small file."""
    image = Image.open(picture).convert("RGB")
    image.thumbnail((WIDTH, 2 * WIDTH), Image.Resampling.LANCZOS)
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(DOCS / name, optimize=True)


def app_results() -> str:
    """Photograph the top of the app's results for its example."""
    with running() as (address, _), sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": 720})
        tab.goto(address)
        tab.get_by_role("link", name="Score people").first.click()
        tab.get_by_text("Try it with example data").click()
        tab.locator("#people").wait_for()
        tab.screenshot(path="app.png", clip={"x": 0, "y": 0, "width": WIDTH, "height": 420})
    return "app.png"


def first_sheet(page: str) -> str:
    """Photograph a person's report as it prints, down to the end of its main structures."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 800, "height": 600}, device_scale_factor=1.25)
        tab.emulate_media(media="print")
        tab.goto(Path(page).resolve().as_uri())
        tab.add_style_tag(content="body { padding: 20px }")
        last = tab.get_by_text("This report is for research use.").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": 800, "height": last["y"] + last["height"] + 3}
        tab.screenshot(path="sheet.png", full_page=True, clip=clip)
    return "sheet.png"


def bell_curve() -> str:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes, z, edge = figure.subplots(), np.linspace(-3.5, 3.5, 701), norm.ppf(0.975)
    axes.fill_between(z, norm.pdf(z), color="#c9b8e8")
    axes.fill_between(z, norm.pdf(z), where=abs(z) <= edge, color="#dfe9f0")
    axes.plot(z, norm.pdf(z), color="#1b5e8c")
    axes.text(0, 0.12, "The normal range holds\n95% of healthy people", ha="center")
    for side in (-1, 1):
        axes.text(2.6 * side, 0.04, "2.5%", ha="center")
    ticks = [-3, -edge, -1, 0, 1, edge, 3]
    axes.set_xticks(ticks, [f"{tick:.3g}\n{round(100 * norm.cdf(tick), 1):g}" for tick in ticks])
    axes.annotate(
        "z\ncentile", (0, 0), (0, -7), "axes fraction", "offset points", va="top", ha="right"
    )
    axes.set(yticks=[], xlim=(-3.5, 3.5), ylim=(0, 0.42))
    axes.spines[["left", "right", "top"]].set_visible(False)
    figure.savefig("bell.png", dpi=110)
    return "bell.png"


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        keep(bell_curve(), "figures/z-and-centiles.png")

        run(examples("tutorial.md"))
        keep("chart.png", "figures/tutorial-chart.png")
        keep(first_sheet("person.html"), "figures/tutorial-report.png")

        run(examples("visits.md", "## Pictures"))
        keep("course.png", "figures/course.png")

        keep(app_results(), "figures/app-scores.png")

        centile.demo("demo")
        keep("demo/chart.png", "chart.png")
        keep(first_sheet("demo/person.html"), "report.png")
