import html
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
from samples import DK

import centile
from centile.analysis.simulation.synthetic import THALAMIC
from centile.analysis.yearly import Yearly, trends
from centile.cli import main
from centile.reports.page import pdf_library
from centile.reports.readings import centile_text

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


@pytest.mark.parametrize("name", PAGES)
def test_a_page_stands_alone_and_keeps_text_as_text(browser, folder, name):
    tab, requests, errors = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(error))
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


def page_of(model, table, **options):
    centile.report(model, table, person="*", output=(page := io.StringIO()), **options)
    return page.getvalue()


def words_of(page):
    body = re.sub(r"(?s)<(head|footer|script)>.*?</\1>", "", page)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def at_centiles(model, person, centiles):
    """The person, with each measure at its median but for these."""
    at = person[["sex", "site", "icv"]].iloc[0].to_dict()
    curves = model.curves([*{50, *centiles.values()}], person.age.iloc[0], at)
    values = curves.set_index(["measure", "centile"]).value
    return person.assign(**{name: values[name, centiles.get(name, 50)] for name in THALAMIC})


@pytest.fixture(scope="module")
def thalamic():
    """Synthetic, with a second visit two years on for 80 people."""
    table, rng = centile.synthetic_cohort(400, 2, THALAMIC), np.random.default_rng(1)
    # Regions that go closely together, so that a focal score says more than z.
    table[list(THALAMIC)] *= np.exp(rng.normal(0, 0.15, (400, 1)))
    later = table[:80].assign(age=table.age + 2)
    later[list(THALAMIC)] *= rng.normal(1, 0.01, (80, len(THALAMIC)))
    model = centile.fit(pd.concat([table, later]), covariates="icv", laterality=True, workers=1)
    return model, table[table.age.between(25, 35)][:1].assign(id="P1")


def test_a_persons_page_holds_no_one_else(people, model, tmp_path):
    own = people[305:306].assign(**{"Left-Thalamus": 4321.0, "Right-Thalamus": None})
    visits = pd.concat([own, own.assign(age=own.age - 2, **{"Left-Thalamus": 7000.0})])
    others = pd.concat([people[:305], people[:50].assign(age=people.age + 1)])
    alone, among = tmp_path / "alone.html", tmp_path / "among.html"
    centile.report(model, visits, person=own.id[305], output=alone)
    centile.report(model, pd.concat([others, visits]), person=own.id[305], output=among)
    page = among.read_text(encoding="utf-8")
    assert page == alone.read_text(encoding="utf-8")
    text = words_of(page)
    assert "Left thalamus Unusually small 4,321 mm³" in text
    assert "is missing: Right thalamus" in text
    assert "research use" in text and "cannot say if that is unusual" in text
    assert page.count("<circle") == 2 * (len(model.measures) - 1)


@pytest.mark.parametrize("measures", [None, "*Hippocampus"])
def test_the_pages_findings_are_the_models(thalamic, measures, tmp_path):
    model, person = thalamic
    table = pd.concat([at_centiles(model, person, {})] * 8, ignore_index=True)
    table["id"] = [f"P{k}" for k in range(8)]
    table["Left-Hippocampus"] *= np.linspace(1, 0.6, 8)
    table.loc[1, list(THALAMIC)] *= 0.5
    found = model.findings(table, measures=measures)
    assert 2 < found.finding.sum() < 7
    files = centile.report(model, table, person="*", measures=measures, output=tmp_path, workers=1)
    for file, row in zip(files, found.itertuples(), strict=True):
        page = file.read_text("utf-8")
        assert {*re.findall('data-measure="(.*?)"', page)} == {*row.regions.split("; ")} - {""}
        assert ("No findings" in page) != row.finding
        assert (", taken together" in page) == bool(row.globals)
    centile.report(model, table, measures=measures, output=tmp_path / "cohort.html")
    text = words_of((tmp_path / "cohort.html").read_text("utf-8"))
    assert f"are in {found.finding.sum()} of the 8 scored" in text
    assert f" {found.overall_centile[3]:.3g} " in text


def test_a_value_that_chance_gives_is_listed_and_is_no_finding(thalamic):
    model, person = thalamic
    centiles = dict.fromkeys(THALAMIC, 15) | {"Left-Putamen": 1.5, "Right-Putamen": 1.5}
    text = words_of(page_of(model, at_centiles(model, person, centiles)))
    assert "No findings" in text
    assert "Of 28 measures, 2 are under centile 2.5, and 0 over" in text
    assert re.search(r"▽ Left putamen centile 1\.\d", text)


def test_a_focal_finding_and_an_asymmetry_agree_with_their_numbers(thalamic):
    model, person = thalamic
    centiles = dict.fromkeys(THALAMIC, 90) | {"Left-Hippocampus": 5}
    text = words_of(page_of(model, at_centiles(model, person, centiles)))
    assert "1 finding, and 1 unusual asymmetry" in text
    assert "Left hippocampus Small for this brain, though in the normal range" in text
    assert "Hippocampus, asymmetry Left smaller than right" in text
    assert "Of 28 measures, 0 are under" in text


@pytest.mark.parametrize(
    ("centile_", "limits", "text"),
    [
        (2.47, (2.5, 97.5), "2.47"),
        (2.53, (2.5, 97.5), "2.53"),
        (19.7, (20, 80), "19.7"),
        (41.3, (20, 80), "41"),
        (0.04, (2.5, 97.5), "<0.1"),
        (0.04, (0.01, 99.99), "0.04"),
    ],
)
def test_rounding_keeps_a_centile_on_its_side_of_the_limit(centile_, limits, text):
    assert centile_text(centile_, limits) == text


def test_change_in_a_year_and_whether_it_is_unusual(thalamic):
    model, person = thalamic
    first = at_centiles(model, person, {})
    later = first.assign(age=first.age + 2)
    assert "No change stands out" in page_of(model, pd.concat([first, later]))
    visits = pd.concat([first, later.assign(**{"Left-Thalamus": 0.9 * first["Left-Thalamus"]})])
    text = words_of(page_of(model, visits))
    # A tenth is lost in two years, and the mean of the visits is 0.95 of the first.
    assert "* Left thalamus change \N{MINUS SIGN}5.3% a year, centile <0.1" in text
    assert "Unusual (*) in 1 measure." in text
    assert "No findings" in text and "But the change since earlier visits is unusual" in text


def test_controls_override_the_overall_centile(thalamic):
    model, person = thalamic
    crowd = pd.concat([at_centiles(model, person, {})] * 30).assign(id=range(1, 31))
    crowd[list(THALAMIC)] *= np.random.default_rng(0).normal(1, 0.001, (30, len(THALAMIC)))
    own = model.findings(person).overall_centile[0]
    assert own < 95 and f"than in {centile_text(own)}%" in words_of(page_of(model, person))
    assert "than in 98.4%" in words_of(page_of(model, person, controls=model.score(crowd)))


def test_a_page_of_one_unknown_measure():
    table = centile.synthetic_cohort(150, 1, ["FA"])
    model, person = centile.fit(table, measures="FA", workers=1), table[:1]
    text = words_of(page_of(model, person.assign(FA=0.6 * person.FA)))
    assert "1 finding" in text and "FA Unusually low" in text and "There is no map" in text
    assert "All measures" not in text
    assert "No measure could be scored" in page_of(model, person.assign(age=3.0))


def test_the_table_is_searched_and_fits_a_phone(browser, thalamic):
    model, person = thalamic
    tab = browser.new_page(viewport={"width": 360, "height": 700})
    tab.set_content(page_of(model, at_centiles(model, person, {"Left-8-Pul": 1})))
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    rows = tab.locator("#all tr[data-names]:visible")
    for words, count in {"": 14, "Geniculate": 2, "deep left-put": 1, "zebra": 0}.items():
        tab.fill("#search", words)
        assert rows.count() == count
    tab.fill("#search", "")
    tab.check("#marked")
    assert "Pulvinar" in rows.inner_text()
    tab.check("#details")
    assert "400 people" in rows.inner_text()


def test_every_page_of_a_pdf_carries_the_id(thalamic, tmp_path):
    try:
        weasyprint = pdf_library()
    except centile.InputError:
        pytest.skip("WeasyPrint is not installed")
    model, person = thalamic
    person = person.assign(id='a "b" \\ <c>')
    (file,) = centile.report(model, person, person="*", output=tmp_path / "p.pdf")
    assert file.read_bytes().startswith(b"%PDF")
    sheets = weasyprint.HTML(string=page_of(model, person)).render().pages
    assert len(sheets) == 2
    for sheet in sheets:
        margins = (box for part in sheet._page_box.children[1:] for box in part.descendants())
        assert person.id.iloc[0] in [getattr(box, "text", "") for box in margins]


def test_a_pdf_without_its_library_says_what_to_install(model, people, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    with pytest.raises(centile.InputError, match=r"centile\[pdf\]"):
        centile.report(model, people[:1], person="*", output=tmp_path / "p.pdf")
    assert not list(tmp_path.iterdir())


def test_a_batch_stays_inside_its_folder(people, model, tmp_path):
    centile.write(people[:3].assign(id=["../up", "a", "A"]), tmp_path / "t.csv")
    model.save(tmp_path / "m")
    arguments = ["report", str(tmp_path / "m"), str(tmp_path / "t.csv"), "-o"]
    assert main([*arguments, str(tmp_path / "out"), "--person", "*"]) == 0
    assert len(list((tmp_path / "out").glob("*.html"))) == 3
    assert main([*arguments, str(tmp_path / "p.html"), "--person", "nobody"]) == 2


def test_the_first_page_keeps_earlier_findings_and_names_what_is_missing(thalamic):
    model, person = thalamic
    usual = at_centiles(model, person, {})
    first = usual.assign(**{"Left-Thalamus": 0.5 * usual["Left-Thalamus"]})
    later = usual.assign(age=usual.age + 2, **{"Left-Thalamus": np.nan})
    text = words_of(page_of(model, pd.concat([first, later])))
    assert "No findings in the measures that could be scored" in text
    assert (
        "Findings only at earlier visits: " in text
        and "Left thalamus" in text.split("only at")[1][:200]
    )
    assert "Missing at this visit: Left thalamus." in text


def test_close_visits_are_not_made_into_a_yearly_rate(thalamic):
    model, person = thalamic
    first = at_centiles(model, person, {})
    later = first.assign(age=first.age + 0.02, **{"Left-Thalamus": 0.98 * first["Left-Thalamus"]})
    text = words_of(page_of(model, pd.concat([first, later])))
    assert "change \N{MINUS SIGN}2.0% in all" in text and "a year" not in text


def test_a_small_loss_everywhere_is_an_unusual_change():
    names = [f"{side}_{name}_thickness" for name in DK[:10] for side in ("lh", "rh")]
    rng = np.random.default_rng(0)

    def mean_z(shift):
        z = shift + 0.45 * rng.normal() + 0.9 * rng.normal(size=20)
        return trends(
            {
                name: Yearly(0, each, each, np.nan, 3.5, 1)
                for name, each in zip(names, z, strict=True)
            }
        )[0]

    assert np.mean([mean_z(0).unusual for _ in range(200)]) <= 0.01
    assert np.mean([mean_z(-2.7).unusual for _ in range(200)]) > 0.9
