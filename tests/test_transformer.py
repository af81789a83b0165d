import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import centile


@pytest.fixture(scope="module")
def people():
    table = centile.synthetic_cohort(300, 4, patients=100).sample(frac=1, random_state=0)
    return table.drop(columns=["diagnosis", "symptom_score"]).assign(flat=1), table.diagnosis


def test_it_works_in_a_pipeline_under_cross_validation(people):
    pipeline = make_pipeline(
        centile.ZScorer(covariates="icv", control="control"), LogisticRegression()
    )
    grid = {"zscorer__method": ["auto", "ols"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise").fit(*people)
    assert search.cv_results_["mean_test_score"].min() > 0.9


def test_training_controls_get_out_of_fold_scores(people):
    table, y = people
    scorer, healthy = (
        centile.ZScorer(control="control").set_output(transform="pandas"),
        y == "control",
    )
    crossed, plain = scorer.fit_transform(table, y), scorer.transform(table)
    expected = centile.fit(table[healthy]).score(table, wide=True)[plain.columns].fillna(0)
    assert plain.to_numpy() == pytest.approx(expected.to_numpy())
    assert plain.index.equals(table.index)
    assert "flat" not in plain
    assert crossed[~healthy].equals(plain[~healthy])
    assert crossed[healthy].std().mean() > plain[healthy].std().mean()


def test_a_given_model_is_used_as_it_is(people, tmp_path):
    model = centile.fit(people[0], measures="Left-*", output=tmp_path / "m")
    found = centile.ZScorer("*Thalamus", model=tmp_path / "m").fit_transform(people[0][:5])
    assert found.ravel() == pytest.approx(model.score(people[0][:5], measures="*Thalamus").z)
    with pytest.raises(centile.InputError, match="DataFrame"):
        centile.ZScorer().fit(np.ones((20, 3)))
    with pytest.raises(centile.InputError, match="each of the 400 rows"):
        centile.ZScorer(control="control").fit(people[0], people[1][:-1])
