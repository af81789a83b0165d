"""From a dataset and a plan to a submodel, with a list of what the fit left out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from centile.arrays import Array, all_present
from centile.data.cells import numbers
from centile.data.dataset import Dataset
from centile.data.headers import ID
from centile.data.reference import Coding, Reference, learn_reference
from centile.data.roles import ROLES
from centile.data.selection import role_columns
from centile.data.sexes import parse_codes
from centile.data.strays import without_strays
from centile.errors import InputError, counted, listing
from centile.methods.base import Training
from centile.methods.engine import LeftOut, run_method
from centile.methods.latent_scale import with_poles
from centile.methods.self_check import with_verdict
from centile.methods.without_lumps import SIDES, lump_summary, run_without_lumps
from centile.model.combat_notes import announce_combat
from centile.model.combat_scans import combat_scans
from centile.model.plan import FitPlan
from centile.model.site_ages import SiteAges
from centile.model.submodel import Demographics, Submodel
from centile.model.summary import failure_notes, poor_fit_notes
from centile.model.ties import bounds_of
from centile.notes import inform, warn
from centile.parallel import Workers
from centile.terms.variables import AGE, SEX, SITE
from centile.terms.weights import EQUAL, Clustered

LEFT_OUT_COLUMNS = ("row", "id", "column", "value", "reason")
LUMP_LINE, GROSS_LINE = "The fit leaves out ", "Left out before the fit: "
_EXPLANATIONS = {
    "gross_covariate": ("row", "with a covariate far from everyone else's"),
    "implausible": ("value", "that cannot be real, or would fit only in another unit"),
    "gross_error": ("value", "as gross errors"),
    "repeat_visit": ("row", "because this method takes one visit of each person"),
    "outlier": ("value", "beyond the IQR fences"),
    "out_of_support": ("value", "outside the measure's possible range"),
}


def reference_for(dataset: Dataset, plan: FitPlan) -> Reference:
    """The people that a plan is fitted on, whatever the measures."""
    steps, method = plan.steps, plan.method
    for role in role_columns(dataset.roles).keys() - plan.columns.keys():
        inform("roles", f"'{dataset.roles[role]}' is not in the formulas.")
    if others := [column.header for name, column in plan.columns.items() if name not in ROLES]:
        inform("roles", f"Covariates: {listing(others, 20)}")
    needed = {plan.by, steps.icv, steps.outliers_by, steps.harmonize_by}
    beside_site = (set(plan.columns) if steps.harmonize else method.beside_site()) - needed
    optional = {
        name: name in method.request.covariates for name in plan.columns if name in beside_site
    }
    reference = learn_reference(
        dataset, plan.columns, method.robust, optional, plan.each_person_once, method.weighted
    )
    if (people := reference.people) < len(reference.rows):
        inform(
            "visits",
            f"All {len(reference.rows):,} scans are fitted. The {people:,} people count once each.",
        )
    if dataset.related is not None and not method.weighted:
        warn(
            "related",
            f"The intervals of '{plan.name}' do not allow for relatives. Those of 'auto' do.",
        )
    return reference


def fit_submodel(
    dataset: Dataset,
    plan: FitPlan,
    reference: Reference,
    workers: Workers,
    note: str | None = None,
    lumps: bool = True,
) -> tuple[Submodel, LeftOut]:
    """Of all of the dataset's measures. The cells that were left out are by its rows."""
    steps = replace(plan.steps, penalty=_penalties(plan.spec.penalty, dataset.measures))
    values = partial(dataset.block, rows=reference.rows)
    training = Training(reference.covariates, reference.variables, values, len(dataset.measures))
    training = training._replace(weights=reference.weights)
    if plan.ties:
        bounds = bounds_of([plan.ties[name] for name in dataset.measures])
        training = training._replace(bounds=with_poles(bounds, training))
    if plan.refused:
        training = training._replace(refused=np.isin(dataset.measures, plan.refused))
    scans = combat_scans(dataset, plan, reference)
    run = partial(run_method, plan.method, steps, plan.by, workers=workers, scans=scans)
    fitted = run_without_lumps(run, training, plan.by) if lumps else run(training)
    headers = {**dataset.roles, **{name: column.header for name, column in plan.columns.items()}}
    headers = {
        name: header for name, header in headers.items() if name in (ID, *reference.variables)
    }
    description = [f"Preparation: {'; '.join(words)}"] if (words := steps.summary()) else []
    description += [f"A model of its own for each {headers[plan.by]}"] if plan.by else []
    description += _weighting_summary(dataset, reference)
    description += [
        f"{GROSS_LINE}{counted(len(rows), 'scan')} whose {headers[name]} was far from all others"
        for name, rows in reference.gross.items()
        if len(rows)
    ]
    lumps_found = lump_summary(fitted.left_out, dataset.measures, reference.weights)
    description += [LUMP_LINE + words for words, _ in lumps_found]
    unit, named = (
        dataset.schema.age_unit,
        tuple(r for r in (AGE, SEX) if getattr(dataset.schema, r)),
    )
    submodel = Submodel(
        dataset.measures,
        reference.variables,
        fitted.preparation,
        plan.by,
        tuple(with_verdict(stratum, plan.method.robust) for stratum in fitted.strata),
        fitted.averaged,
        plan.name,
        reference.people,
        headers,
        Coding(parse_codes(dataset.schema.sex_codes), unit and unit.lower(), named=named),
        (*description, *plan.method.describe(fitted.setup, headers)),
        Demographics.of(reference.covariates, reference.variables, reference.weights),
        note=note or "",
        bounds=training.bounds,
        follows=tuple(plan.follows[name] for name in dataset.measures if plan.follows),
    )
    submodel = _with_sites(submodel, dataset, reference)
    return submodel, fitted.left_out._replace(rows=reference.rows[fitted.left_out.rows])


def _weighting_summary(dataset: Dataset, reference: Reference) -> list[str]:
    if not isinstance(weights := reference.weights, Clustered):
        return []
    lines, scans, people = [], len(reference.rows), reference.people
    if people < scans:
        lines.append(f"Visits: {scans:,} scans of {people:,} people, who each count once")
    if dataset.weight is not None:
        size = weights.cells(all_present(scans)).sum()
        lines.append(
            f"Sampling weights: the {people:,} people are worth {size:,.0f} of equal weight"
        )
    if dataset.related is not None:
        count = counted(int(weights.families.codes.max()) + 1, "family", "families")
        lines.append(f"Relatives: intervals allow for the people being from {count}")
    return lines


def _with_sites(submodel: Submodel, dataset: Dataset, reference: Reference) -> Submodel:
    if names := submodel.reference_sites:
        ages, sites = reference.covariates[AGE], reference.covariates[SITE]
        return replace(
            submodel, site_ages=SiteAges.of(submodel.age, ages, sites, names, reference.weights)
        )
    if dataset.site_declined:
        return submodel
    column = role_columns(dataset.roles).get(SITE)
    return replace(submodel, pooled_sites=tuple(dataset.labels(column).names) if column else ())


def fit_plans(
    dataset: Dataset,
    plans: Sequence[FitPlan],
    workers: Workers,
    note: str | None = None,
    for_scores: bool = True,
) -> tuple[list[Submodel], list[pd.DataFrame]]:
    """And tables of what was left out, which is announced too.

    Unless it is `for_scores`, only the preparation is wanted, and poor centiles do not matter.
    """
    submodels, left_out = [], []
    for plan in plans:
        reference, chosen = reference_for(dataset, plan), dataset.of_measures(plan.measures)
        if plan.guards or plan.ties:
            spans = [plan.ties[name].span for name in plan.measures if plan.ties]
            chosen, (rows, measures, values) = without_strays(chosen, spans, workers)
            if len(rows):
                names = pd.Index(plan.measures).take(measures)
                left_out.append(_announced(dataset, rows, names, values, "implausible"))
        submodel, cells = fit_submodel(chosen, plan, reference, workers, note)
        for text in failure_notes(submodel):
            warn("not_fitted", text)
        for text in poor_fit_notes(submodel) if for_scores else ():
            warn("poor_fit", text)
        announce_combat(submodel, reference.covariates)
        submodels.append(submodel)
        left_out += rows_left_out(dataset, plan, reference)
        weights = dataset.weights(np.arange(len(dataset))) if plan.each_person_once else EQUAL
        for words, rows in lump_summary(cells, plan.measures, weights):
            who = listing(dataset.row_names(rows[:6]), total=len(rows))
            warn("lump", f"Left out {words}. They may be patients or failed scans: {who}.")
        for reason in np.unique(cells.reasons).tolist():
            rows, measures, values, _ = (part[cells.reasons == reason] for part in cells)
            names = pd.Index(plan.measures).take(measures)
            listed = cell_list if reason in SIDES else _announced
            left_out.append(listed(dataset, rows, names, values, reason))
    return submodels, left_out


def rows_left_out(dataset: Dataset, plan: FitPlan, reference: Reference) -> list[pd.DataFrame]:
    groups = [(name, rows, "gross_covariate") for name, rows in reference.gross.items()]
    tables = []
    for name, rows, reason in [*groups, (AGE, reference.repeats, "repeat_visit")]:
        if len(rows):
            column = plan.columns[name]
            typed = dataset.carried.get(column.header)
            values = dataset.numbers(column) if typed is None else numbers(typed)
            tables.append(_announced(dataset, rows, column.header, values[rows], reason))
    return tables


def cell_list(
    dataset: Dataset, rows: Array, names: Any, values: Array, reason: str
) -> pd.DataFrame:
    columns = dataset.rows[rows], dataset.ids.take(rows), names, values, reason
    return pd.DataFrame(dict(zip(LEFT_OUT_COLUMNS, columns, strict=True)))


def all_left_out(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=LEFT_OUT_COLUMNS)
    return pd.concat(tables).drop_duplicates().sort_values(["row", "column"], ignore_index=True)


def _announced(
    dataset: Dataset, rows: Array, names: Any, values: Array, reason: str
) -> pd.DataFrame:
    listed, (noun, why) = cell_list(dataset, rows, names, values, reason), _EXPLANATIONS[reason]
    examples = zip(dataset.row_names(rows[:6]), listed["column"][:6], values[:6], strict=True)
    named = listing(
        (f"{name} = {value:g} in {row}" for row, name, value in examples), total=len(rows)
    )
    warn("left_out", f"Left out {counted(len(rows), noun)} {why}: {named}.")
    return listed


def _penalties(given: Mapping[str, float] | float | None, measures: Sequence[str]) -> Array | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        given = dict.fromkeys(measures, given)
    if absent := [name for name in measures if not given.get(name, -1) >= 0]:
        raise InputError(f"penalty needs a value of 0 or more for {listing(absent)}.")
    return np.array([given[name] for name in measures], dtype=float)
