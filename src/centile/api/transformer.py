"""A scikit-learn transformer from measures to z-scores."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from centile.api.model import Model, submodels_of
from centile.api.models import cv_scores, fit
from centile.arrays import Array
from centile.data.cells import label
from centile.errors import InputError, counted
from centile.model.sites import SITE_ADJUSTMENT, rule_for_unseen_sites
from centile.notes import muted, warn
from centile.options import PathLike, Schema
from centile.terms.variables import SEX, levels_of

_OF_THE_RUN = ("output", "cv_scores", "left_out")


class ZScorer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer, from a DataFrame of covariates and measures to z-scores.

    In a pipeline, it learns the norms inside each fold, so nothing leaks from the test people.

    Args:
        measures: Use only these measures, as in `centile.fit`.
        covariates: Allow for these columns, as in `centile.fit`.
        method: Choose how the curves are fitted, as in `centile.fit`.
        control: Give the value of y that marks the healthy people. By default, all rows are used.
        options: Give any other options of `centile.fit`, such as `{"where": {"dx": "HC"}}`.
        model: Use this model, or the one in this file, in place of fitting one.
        fill: Put this number where there is no score, since most estimators refuse NaN.

    Example:
        >>> X, y = cohort.drop(columns=["diagnosis", "symptom_score"]), cohort["diagnosis"]
        >>> scorer = centile.ZScorer(covariates="icv", control="control")
    """

    def __init__(
        self,
        measures: Sequence[str] | str | None = None,
        covariates: Sequence[str] | str | None = None,
        method: str | None = None,
        control: object = None,
        options: Mapping[str, Any] | None = None,
        model: Model | PathLike | None = None,
        fill: float = 0.0,
    ) -> None:
        self.measures, self.covariates, self.method = measures, covariates, method
        self.control, self.options, self.model, self.fill = control, options, model, fill

    def _options(self) -> dict[str, Any]:
        named = {"measures": self.measures, "covariates": self.covariates, "method": self.method}
        return {"workers": 1, **named, **(self.options or {})}

    def _healthy(self, X: pd.DataFrame, y: ArrayLike | None) -> Array:
        if not isinstance(X, pd.DataFrame):
            raise InputError("ZScorer needs a DataFrame, since it finds columns by their names.")
        if self.control is None:
            return np.arange(len(X))
        if np.size(y) != len(X):  # type: ignore[arg-type]
            raise InputError(f"With control=, y needs a value for each of the {len(X):,} rows.")
        rows = np.flatnonzero([label(target) == label(self.control) for target in np.ravel(y)])  # type: ignore[arg-type]
        if not len(rows):
            raise InputError(f"No value of y is the control value, {self.control!r}.")
        return rows

    def fit(self, X: pd.DataFrame, y: ArrayLike | None = None) -> Self:
        """Fit the norms to the healthy rows.

        Args:
            X: Give a DataFrame with a row for each scan, and its covariates and measures as
                columns.
            y: Give each row's group. It is needed only with `control`.

        Returns:
            The transformer itself. Its `model_` is the fitted `Model`.

        Example:
            >>> scorer.fit(X, y).model_.people
            200
        """
        rows = self._healthy(X, y)
        given = self.model and Model(submodels_of(self.model))
        self.model_ = given or fit(X.iloc[rows], **self._options())
        fitted = {n for each in self.model_.submodels for n in compress(each.measures, each.usable)}
        with muted():
            scored = self._z(X[:1], guards=False).columns
        self.names_ = [name for name in scored if self.model or name in fitted]
        self.feature_names_in_, self.n_features_in_ = np.array(X.columns, dtype=object), X.shape[1]
        return self

    def _z(self, X: pd.DataFrame, guards: bool = True) -> pd.DataFrame:
        shared = [field.name for field in fields(Schema)] + ["workers"]
        options = {name: value for name, value in self._options().items() if name in shared}
        if not self.model and not options.get("sex_codes"):
            # Rows of the same table have the codes of those that were fitted.
            levels = levels_of(self.model_.submodels[0].variables, SEX)
            options["sex_codes"] = dict(zip(levels, levels, strict=True)) or None
        new_sites = rule_for_unseen_sites(self.model_.submodels)
        measures = self.measures if self.model else None
        scores = self.model_.score(
            X, measures=measures, wide=True, new_sites=new_sites, guards=guards, **options
        )
        return scores.iloc[:, 2:].drop(columns=SITE_ADJUSTMENT, errors="ignore")

    def transform(self, X: pd.DataFrame) -> Array:
        """Score people against the fitted norms.

        Args:
            X: Give a DataFrame with the same columns as the one that was fitted.

        Returns:
            An array of z-scores, with a row for each scan and a column for each measure.

        Example:
            >>> scorer.fit(X, y).transform(X[-5:]).shape
            (5, 2)
        """
        check_is_fitted(self)
        return self._filled(self._z(X))

    def fit_transform(self, X: pd.DataFrame, y: ArrayLike | None = None) -> Array:
        """Fit the norms, and score the same people.

        As with scikit-learn's TargetEncoder, this is not `fit` and then `transform`. Each healthy
        person is scored by a fit that left them out, so that they look like the people to come.

        Args:
            X: Give a DataFrame with a row for each scan, and its covariates and measures as
                columns.
            y: Give each row's group. It is needed only with `control`.

        Returns:
            An array of z-scores, with a row for each scan and a column for each measure.

        Example:
            >>> scorer.fit_transform(X, y).shape
            (230, 2)
        """
        z = self.fit(X, y)._z(X, guards=self.model is not None)
        if self.model is None:
            rows = self._healthy(X, y)
            options = {k: v for k, v in self._options().items() if k not in _OF_THE_RUN}
            scores = cv_scores(X.iloc[rows], **options)
            held_out = scores.pivot(index="row", columns="measure", values="z")
            z.iloc[rows[held_out.index]] = held_out.reindex(columns=z.columns).to_numpy()
        return self._filled(z)

    def _filled(self, z: pd.DataFrame) -> Array:
        if absent := [name for name in self.names_ if name not in z]:
            raise InputError(f"The table lacks the measure '{absent[0]}'.")
        z = z[self.names_]
        if missing := int(z.isna().to_numpy().sum()):
            warn(
                "not_scored", f"{counted(missing, 'cell')} had no score, and became {self.fill:g}."
            )
        return z.fillna(self.fill).to_numpy()

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the columns that `transform` gives.

        Args:
            input_features: This is ignored. It is there because scikit-learn passes it.

        Returns:
            An array of the measures' names.

        Example:
            >>> scorer.fit(X, y).get_feature_names_out().tolist()
            ['Left-Hippocampus', 'Right-Hippocampus']
        """
        check_is_fitted(self)
        return np.array(self.names_, dtype=object)
