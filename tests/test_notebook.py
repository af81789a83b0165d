"""What a notebook shows. All the data are synthetic."""

import base64
import pickle
from html import escape, unescape

import pytest

import centile

MARKUP = "<b>bold</b>"


@pytest.fixture(scope="module")
def table():
    cohort = centile.synthetic_cohort(120, 2, [MARKUP], patients=20)
    return cohort.replace({"site00": MARKUP, "patient": MARKUP})


@pytest.fixture(scope="module")
def model(table):
    return centile.fit(table[:120], method="ols", note=MARKUP)


def test_a_model_shows_its_card_and_fits(model):
    html, card = model._repr_html_(), model.info()
    assert escape(card) in html
    assert f"<td>{escape(MARKUP)}</td>" in html
    assert MARKUP in card
    assert MARKUP not in html + card._repr_html_()
    assert escape(card) in card._repr_html_()


def test_a_result_shows_its_summary_and_its_own_page(model, table):
    result = centile.predict(model.score(table), control="control", repeats=1, permutations=3)
    html = result._repr_html_()
    assert escape(repr(result)) in html
    page = unescape(html.split('srcdoc="')[1].split('"')[0])
    assert page.startswith("<!doctype html>", page.index("<"))
    assert page.rstrip().endswith("</html>")
    assert escape(MARKUP) in page
    assert MARKUP not in html + page


def test_results_with_no_page_show_their_figure(table):
    for result in centile.check(table), centile.power("linear", people=40, method="ols"):
        html = result._repr_html_()
        assert escape(repr(result)) in html
        assert 'src="data:image/png' in html
        assert MARKUP not in html


def test_figures_show_without_pyplot(model):
    figure = pickle.loads(pickle.dumps(model.plot(MARKUP)))
    assert base64.b64decode(figure._repr_png_()[0]).startswith(b"\x89PNG")
    assert hasattr(centile.plot_brain({"Left-Thalamus": 1}), "_repr_png_")


def test_labels_name_the_groups_on_a_chart(model, table):
    coded = table.assign(dx=1 + (table.index >= 120))
    figure = model.plot(MARKUP, coded, hue="dx", labels={1: "Control", 2: "Autism"})
    shown = " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))
    assert "Control" in shown
    assert "Autism" in shown
    with pytest.raises(centile.InputError, match="needs that"):
        model.plot(MARKUP, coded, labels="1=Control")
