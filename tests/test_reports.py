import re
import shutil

import pandas as pd
import pytest

import centile
from centile.cli import main

MARKUP = "<img src=x onerror=document.title='run'>"
PAGES = "person cohort model groups predict evaluate compare simulate".split()


@pytest.fixture(scope="module")
def people():
    table = centile.synthetic_cohort(
        300, 3, ["Left-Thalamus", "Right-Thalamus", MARKUP], patients=30
    )
    table.loc[329, "id"] = MARKUP
    return table.replace({"patient": MARKUP, "site00": MARKUP})


@pytest.fixture(scope="module")
def model(people):
    return centile.fit(people[:300], note=MARKUP)


@pytest.fixture(scope="module")
def folder(people, model, tmp_path_factory):
    folder, controls = tmp_path_factory.mktemp("pages"), people[:300]
    scores = [centile.cv_scores(controls), model.score(people[300:])]
    centile.report(model, people, person=MARKUP, controls=scores[0], output=folder / "person.html")
    centile.report(model, people, output=folder / "cohort.html")
    centile.report(model, output=folder / "model.html")
    results = {
        "groups": centile.groups(scores, control="control", clinical="symptom_score"),
        "predict": centile.predict(scores, control="control", repeats=1, permutations=5),
        "evaluate": centile.evaluate(controls, show=MARKUP),
        "compare": centile.compare(controls, ["ols", "auto"]),
        "simulate": centile.simulate("linear", [50], repetitions=4, centiles=[5]),
    }
    for name, result in results.items():
        result.page().save(folder / f"{name}.html")
    return folder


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


@pytest.mark.parametrize("name", PAGES)
def test_a_page_stands_alone_and_keeps_text_as_text(browser, folder, name):
    tab, requests, errors = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", errors.append)
    tab.goto((folder / f"{name}.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]
    assert not errors
    assert tab.locator("img[src=x]").count() == 0
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert (MARKUP in tab.inner_text("body")) == (name not in ("compare", "simulate"))


def test_tables_sort_by_number_and_by_text(browser, folder):
    tab = browser.new_page()
    tab.goto((folder / "cohort.html").as_uri())
    table = tab.locator("table").last

    def sorted_by(name):
        table.get_by_role("button", name=name).first.click()
        column = [text.strip() for text in table.locator("th").all_text_contents()].index(name)
        return table.locator(f"td:nth-child({column + 1})").all_text_contents()

    rising = [float(text) for text in sorted_by("mean z") if text]
    assert rising == sorted(rising)
    assert [float(text) for text in sorted_by("mean z") if text] == rising[::-1]
    assert sorted_by("id")[1:3] == ["synthetic-00000", "synthetic-00001"]


def test_a_persons_page_holds_no_one_else(people, model, tmp_path):
    own = people[305:306].assign(**{"Left-Thalamus": 3321.0, "Right-Thalamus": None})
    visits = pd.concat([own, own.assign(age=own.age - 2, **{"Left-Thalamus": 7000.0})])
    alone, among = tmp_path / "alone.html", tmp_path / "among.html"
    centile.report(model, visits, person=own.id[305], output=alone)
    centile.report(model, pd.concat([people[:305], visits]), person=own.id[305], output=among)
    text = among.read_text(encoding="utf-8")
    assert text == alone.read_text(encoding="utf-8")
    assert "Almost surely low: Left-Thalamus" in text
    assert re.search("is missing: Right-Thalamus", text)
    assert "research use" in text
    assert text.count("<circle") == 2 * (len(model.measures) - 1)


def test_a_batch_stays_inside_its_folder(people, model, tmp_path):
    centile.write(people[:3].assign(id=["../up", "a", "A"]), tmp_path / "t.csv")
    model.save(tmp_path / "m")
    arguments = ["report", str(tmp_path / "m"), str(tmp_path / "t.csv"), "-o"]
    assert main([*arguments, str(tmp_path / "out"), "--person", "*"]) == 0
    assert len(list((tmp_path / "out").glob("*.html"))) == 3
    assert main([*arguments, str(tmp_path / "p.html"), "--person", "nobody"]) == 2
