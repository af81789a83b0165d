"""What holds for any norms with a name: where it may stand, and how unknown scanners fare."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import centile
from centile.cli import main
from centile.model.population import widening

VOLUMES, THICKNESS = ["Left-Hippocampus", "Right-Hippocampus"], "lh_insula_thickness"


@pytest.fixture(scope="module")
def norms():
    return centile.load("open")


@pytest.fixture(scope="module")
def people():
    """Synthetic young adults."""
    rng, n = np.random.default_rng(0), 30
    return pd.DataFrame(
        {"id": [f"p{k}" for k in range(n)], "age": rng.uniform(19, 29, n), "sex": ["F", "M"] * 15}
        | {"eTIV": rng.normal(1.5e6, 1e5, n), THICKNESS: rng.normal(3.1, 0.15, n)}
        | {name: rng.normal(4200, 300, n) for name in VOLUMES}
    )


def rules(scores):
    scored = scores[scores.measure.isin([*VOLUMES, THICKNESS])]
    assert set(scored.status) == {"ok"}
    return set(scored.site_adjustment)


@pytest.mark.parametrize("site", [{}, {"site": "Oslo"}, {"site": ["Oslo", None, "Oslo"]}])
def test_an_unknown_scanner_is_the_population(norms, people, site):
    some = people[:3].assign(**site)
    scores = norms.score(some)
    pd.testing.assert_frame_equal(scores, norms.score(some, new_sites="population"))
    assert rules(scores) == {"population"}
    assert sum("5 controls" in note.text for note in centile.notes_of(scores)) == 1
    assert rules(norms.score(some, new_sites="average")) == {"average"}
    for table in (norms.score(some, wide=True), norms.findings(some)):
        assert table.site_adjustment.tolist() == ["population"] * 3


def test_adapted_norms_keep_their_credit_and_their_way_with_other_scanners(norms, people, tmp_path):
    norms.adapt(people[:10].drop(columns=THICKNESS).assign(site="Oslo"), output=tmp_path / "m")
    adapted = centile.load(tmp_path / "m")
    assert "Licence: CC BY 4.0" in adapted.info()
    assert rules(adapted.score(people[10:12].assign(site="Bergen"))) == {"population"}
    scores = adapted.score(people[10:11].assign(site="Oslo")).set_index("measure")
    assert scores.site_adjustment[[VOLUMES[0], THICKNESS]].tolist() == ["adapted", "population"]
    with pytest.raises(centile.InputError, match="--set site=Oslo"):
        adapted.score(people[10:12])


def test_the_promised_gain_is_what_controls_give():
    names = [f"m{k}" for k in range(30)]
    cohort = centile.synthetic_cohort(1_500, 15, names, seed=2)
    model = centile.fit(cohort[cohort.site != cohort.site[0]], measures=names, workers=1)
    new = cohort[cohort.site == cohort.site[0]]

    def width(scores):
        return (scores.normal_high - scores.normal_low).to_numpy()

    # The new site has a scale of its own, so a few of its controls are set against all of them.
    rules = [width(model.score(new[:1], new_sites=rule)) for rule in ("population", "average")]
    adapted = [width(model.adapt(new[:n], workers=1).score(new[:1])) for n in (5, 20, len(new))]
    none, *some = np.median(widening(model.submodels[0], np.array([0, 5, 20, len(new)])), axis=1)
    assert none > 1.15
    assert np.median(rules[0] / rules[1]) == pytest.approx(none, abs=0.03)
    assert np.median(adapted / adapted[-1], axis=1) == pytest.approx(some / some[-1], abs=0.04)


def test_a_file_comes_before_a_name_and_a_folder_does_not(norms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "open").mkdir()
    assert centile.load("open").measures == norms.measures
    centile.Model([replace(norms.submodels[0], note="mine")]).save("pcn")
    assert centile.load("pcn").submodels[0].note == "mine"
    with pytest.raises(centile.InputError, match="open, pcn, lifespan"):
        centile.load("opne")


def test_pages_say_whose_norms_they_are_and_what_controls_would_gain(people, tmp_path):
    people[:1].to_csv(one := tmp_path / "one.csv", index=False)
    people.to_csv(many := tmp_path / "many.csv", index=False)
    for command, data, output, page, sign in [
        ("report", one, "one.html", "one.html", "Brain measures of p0"),
        ("report", many, "many.html", "many.html", "Scores of a cohort"),
        ("evaluate", many, "fit", "fit/report.html", "Does the model fit?"),
    ]:
        arguments = [command, "open", str(data), "--measures", VOLUMES[0]]
        assert main([*arguments, "-o", str(tmp_path / output)]) == 0
        text = (tmp_path / page).read_text("utf-8")
        for words in (sign, "CC BY 4.0", "Queensland Twin", "young adults", "5 controls"):
            assert words in text


def test_the_methods_of_ready_norms_are_one_paragraph_with_their_sources(norms):
    text, heading, *references = norms.info(methods=True).split("\n\n")
    assert heading == "References"
    assert "the norms 'open'" in text
    assert set(norms.submodels[0].credit.citations) < set(references)


def test_the_transformer_takes_a_name(people):
    scorer = centile.ZScorer(model="open", measures=VOLUMES).fit(people)
    assert np.isfinite(scorer.transform(people)).sum(axis=0).tolist() == [30, 30]


def page_of(norms, table, tmp_path):
    centile.report(norms, table, output=tmp_path / "page.html")
    return " ".join(re.sub(r"<[^>]*>", " ", (tmp_path / "page.html").read_text("utf-8")).split())


@pytest.fixture(scope="module")
def typical(norms):
    medians = norms.curves(50, 25, {"sex": "F", "eTIV": 1.5e6}).set_index("measure").value
    medians = medians[~medians.index.str.startswith("LI(")]
    return medians.to_frame().T.assign(id="a", age=25.0, sex="F", eTIV=1.5e6)


def test_a_page_does_not_clear_measures_that_are_beyond_the_norms_ages(norms, typical, tmp_path):
    older = typical.assign(age=36.0)
    text = page_of(norms, older, tmp_path)
    assert "No findings in the measures that could be scored" in text
    assert "use &#39;pcn&#39;" in text
    (note,) = (each for each in centile.notes_of(norms.score(older)) if each.kind == "not_scored")
    assert "and 203 more, as the norms have too few people of this age" in note.text
    assert "'pcn'" in note.text


def test_a_page_points_out_a_main_structure_that_is_short_of_a_finding(norms, typical, tmp_path):
    bare = centile.Model([replace(each, joint=None) for each in norms.submodels])
    sizes = pd.concat([typical] * 60).assign(id=range(60))
    sizes[VOLUMES] *= np.linspace(0.5, 0.9, 60)[:, None]
    z = bare.score(sizes, measures=VOLUMES[0]).z
    text = page_of(bare, sizes.iloc[[np.abs(z + 3.3).argmin()]], tmp_path)
    assert "No findings, but some values stand out" in text
    assert "Left hippocampus, centile &lt;0.1" in text
    assert "Chance often gives" not in text


def test_a_page_says_when_it_is_head_size_that_is_missing(norms, typical, tmp_path):
    assert "as head size is missing" in page_of(norms, typical.drop(columns="eTIV"), tmp_path)


def test_cortex_that_was_measured_with_no_surface_needs_controls(norms, people):
    table = people.assign(**{"ctx-lh-insula": 3 * people[VOLUMES[0]]})
    statuses = [
        set(model.score(table).query("measure == 'ctx-lh-insula'").status)
        for model in (norms, norms.adapt(table))
    ]
    assert statuses == [{"new_site"}, {"ok"}]


def test_change_has_the_z_of_score_and_never_takes_patients_for_controls(norms, people):
    later = people.assign(age=people.age + 1, **(0.85 * people[VOLUMES]))
    visits, options = pd.concat([people, later]), {"measures": VOLUMES[0]}
    z = norms.score(later, **options).set_index("id").z.to_dict()
    assert norms.change(visits, **options).set_index("id").z.to_dict() == pytest.approx(z)
    bare = centile.Model([replace(each, courses=()) for each in norms.submodels])
    with pytest.raises(centile.InputError, match="do not know how healthy people change"):
        bare.change(visits, **options)
