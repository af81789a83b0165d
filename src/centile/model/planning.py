"""Turn a user's options into plans over a table's columns, and read the Dataset that they need."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from centile.data.checks import vet_reference
from centile.data.dataset import Dataset, make_dataset
from centile.data.headers import ID
from centile.data.measures import select_measures
from centile.data.regions import is_global, region
from centile.data.roles import ROLES
from centile.data.selection import Column, Selection, role_columns
from centile.data.sides import derived_names, with_derived
from centile.data.weighting import suggest_related
from centile.errors import InputError, listing, one_of
from centile.families.base import PARAMETERS
from centile.methods import method_for
from centile.methods.base import Request
from centile.methods.preparation import Steps
from centile.model.plan import FitPlan
from centile.model.ties import declared_bounds, find_ties, with_ties
from centile.notes import inform
from centile.options import ModelSpec, as_list
from centile.parallel import tuned_for_small_arrays
from centile.terms.formula import parse_formula
from centile.terms.term import TermSpec
from centile.terms.variables import AGE, SEX, SITE

MAX_PEOPLE = 2_000_000
MAX_MEASURES = 1_000_000
RECIPES = ("centilebrain", "thalamic-univariate", "thalamic-multivariate")
_GLOBAL_MEASURES = {"thickness": "MeanThickness", "area": "WhiteSurfArea"}


@dataclass(frozen=True)
class _Names:
    """Gives each column its name in the model: its role if it has one, or else its header."""

    roles: Mapping[str, str]
    header: Callable[[str, str], str]
    """From a name as the user typed it, and its purpose."""
    column: Callable[[str, bool], Column]

    def of(self, name: str, purpose: str) -> str:
        header = self.header(name, purpose)
        role = next((role for role in ROLES if self.roles.get(role) == header), None)
        if role == ID:
            raise InputError(f"The ID column '{header}' cannot be a covariate: models hold no IDs.")
        if role is None and header in ROLES:
            raise InputError(
                f"The column '{header}' is not the one in the {header} role. Rename it to use it."
            )
        return role or header

    def if_given(self, name: str | None, purpose: str) -> str | None:
        return name and self.of(name, purpose)

    def in_term(self, term: TermSpec) -> TermSpec:
        by, slope = (self.if_given(name, "named in a formula") for name in (term.by, term.slope))
        return replace(term, column=self.of(term.column, "named in a formula"), by=by, slope=slope)


def shaped(covariate: str) -> tuple[str, str | None]:
    """The name and the shape in linear(x) or curved(x)."""
    match = re.fullmatch(r"(linear|curved)\((.+)\)", covariate.strip())
    return (match[2], match[1]) if match else (covariate, None)


@tuned_for_small_arrays()
def plan_fit(
    selection: Selection, spec: ModelSpec, guards: bool, also: Iterable[Column] = ()
) -> tuple[Dataset, list[FitPlan]]:
    """The dataset has `also` among its covariates."""
    selection, spec = with_sides(selection, with_bounded(selection, spec))
    plans = plan_measures(selection, spec)
    measures = dict.fromkeys(name for plan in plans for name in plan.measures)
    if plans[1:]:
        order = select_measures(selection.table, spec.measures, selection.taken)[0]
        measures = dict.fromkeys(name for name in order if name in measures)
    columns = [*(column for plan in plans for column in plan.columns.values()), *also]
    vet_reference(dataset := make_dataset(selection, list(measures), columns), guards)
    plans = [replace(plan, guards=guards) for plan in plans]
    if dataset.related is None and not spec.harmonize:
        suggest_related(selection.table, dataset.subjects)
    return dataset, with_ties(plans, find_ties(dataset, spec.bounds))


def with_bounded(selection: Selection, spec: ModelSpec) -> ModelSpec:
    """A column with declared bounds is a measure, even one that would be passed over."""
    if not spec.bounds or spec.measures is not None:
        return spec
    taken = {*selection.taken, *plan_terms(selection, spec).headers}
    usual, _ = select_measures(selection.table, None, taken)
    free = [name for name in selection.table.names if name not in taken]
    named = {*usual, *declared_bounds(spec.bounds, free)}
    return (
        replace(spec, measures=[name for name in free if name in named])
        if named - {*usual}
        else spec
    )


def with_sides(
    selection: Selection, spec: ModelSpec, covariates: Collection[str] | None = None
) -> tuple[Selection, ModelSpec]:
    """Turn the laterality and bilateral options into measures like any other."""
    if not (spec.laterality or spec.bilateral):
        return selection, spec
    covariates = plan_terms(selection, spec).headers if covariates is None else covariates
    columns, _ = select_measures(selection.table, spec.measures, {*selection.taken, *covariates})
    derived = derived_names(columns, spec.laterality, spec.bilateral)
    named = spec.measures and list(dict.fromkeys(columns + derived))
    selection = replace(selection, table=with_derived(selection.table, derived))
    return selection, replace(spec, measures=named, laterality=False, bilateral=False)


def plan_measures(selection: Selection, spec: ModelSpec) -> list[FitPlan]:
    """A recipe may need a plan for each kind of measure."""
    table, specs, plans = selection.table, [spec], []
    if spec.recipe is not None:
        columns, _ = select_measures(table, spec.measures, selection.taken)
        specs = expand_recipe(spec.recipe, spec, selection.roles, columns)
    for each in specs or [replace(spec, measures=[])]:
        plan = plan_terms(selection, each)
        selection.refuse_patients(plan.headers)
        taken = {*selection.taken, *plan.headers}
        measures, passed_over = select_measures(table, each.measures, taken)
        if not measures:
            raise InputError(
                f"The table has no numeric column to fit; it has {listing(table.names)}."
            )
        if len(table) > MAX_PEOPLE or len(measures) > MAX_MEASURES:
            raise InputError(
                f"The table has {len(table):,} people and {len(measures):,} measures. "
                f"The limits are {MAX_PEOPLE:,} and {MAX_MEASURES:,}."
            )
        inform(
            "measures", f"Measures ({len(measures):,}): {listing(measures[:3], 3, len(measures))}"
        )
        for reason, names in passed_over.items():
            inform("measures", f"Left out, as {reason}: {listing(names)}")
        plans.append(replace(plan, measures=tuple(measures)))
    return plans


def plan_terms(selection: Selection, spec: ModelSpec) -> FitPlan:
    """With no measures yet."""
    table, roles = selection.table, selection.roles

    def header(name: str, purpose: str) -> str:
        return (name not in table and roles.get(name)) or table.require(name, purpose)

    plan = _plan(spec, _Names(roles, header, selection.column))
    if selection.weights and not plan.method.weighted:
        raise InputError(
            f"The method '{plan.name}' takes no weights; auto, gamlss, ols, mfp, blr and hbr can."
        )
    return plan


def plan_on(dataset: Dataset, spec: ModelSpec, each_person_once: bool = True) -> FitPlan:
    """Of all of a dataset's measures. `spec` names its covariates by their very headers."""
    columns = {column.header: column for column in dataset.covariates}
    names = _Names(dataset.roles, lambda name, _: name, lambda header, _: columns[header])
    return replace(_plan(spec, names), measures=dataset.measures, each_person_once=each_person_once)


def _plan(spec: ModelSpec, names: _Names) -> FitPlan:
    roles = role_columns(names.roles)
    covariates = {
        names.of(name, "named as a covariate"): shape
        for name, shape in map(shaped, as_list(spec.covariates))
    }
    request = Request(
        # Once sites are harmonised, the method has none left to model.
        roles=tuple(role for role in roles if role != SITE or not spec.harmonize),
        covariates=tuple(name for name in covariates if name not in roles),
        shapes={name: shape for name, shape in covariates.items() if shape},
        family=spec.family,
        formulas={
            parameter: [names.in_term(term) for term in parse_formula(formula)]
            for parameter in PARAMETERS
            if (formula := getattr(spec, parameter)) is not None
        },
        basis=spec.basis,
        site_effect=spec.site_effect,
        window=spec.window,
        rmse=spec.recipe == "centilebrain",
        curves_by=SEX if spec.recipe == "thalamic-multivariate" and SEX in roles else None,
    )
    name, method = method_for(spec.method, request)
    smooth = [names.of(name, "named as smooth") for name in as_list(spec.smooth)] or [AGE]
    kept = dict.fromkeys([*request.roles, *method.columns(), *smooth])
    steps = Steps(
        spec.outliers,
        names.if_given(spec.outliers_by, "named in outliers_by"),
        spec.head_size,
        spec.head_size and names.of(spec.icv or "ICV", "needed for head size; see --icv"),
        spec.harmonize,
        names.if_given(spec.harmonize_by, "named in harmonize_by"),
        keep=tuple(name for name in kept if name != SITE),
        smooth=tuple(smooth),
    )
    if SITE in steps.columns() and SITE not in roles:
        raise InputError("That preparation works site by site. Name the site column with --site.")
    by = names.if_given(spec.by, "named in by") or method.by
    if method.by not in (None, by):
        raise InputError(f"'{name}' already fits each {method.by} apart. With by=, add --sex none.")
    as_factor = method.columns()
    for column, factor in [*steps.columns().items(), *([(by, True)] if by else [])]:
        as_factor[column] = as_factor.get(column) or factor
    if as_factor[AGE]:
        raise InputError("Age is a number, so it cannot be a factor, a group or a by= column.")
    columns = {n: roles.get(n) or names.column(n, factor) for n, factor in as_factor.items()}
    return FitPlan(spec, name, method, steps, by, columns)


def without_globals(measures: Sequence[str]) -> list[str]:
    return [name for name in measures if not is_global(name)]


def by_global_measure(measures: Sequence[str], icv: str) -> dict[str, list[str]]:
    """Thicknesses go with mean thickness, areas with total area, and the rest with head size."""
    groups = defaultdict(list)
    for measure in measures:
        known = region(measure)
        kind = known and (known.kind or "thickness")
        groups[_GLOBAL_MEASURES.get(kind or "", icv)].append(measure)
    return groups


def expand_recipe(
    name: str, spec: ModelSpec, roles: Mapping[str, str], measures: Sequence[str]
) -> list[ModelSpec]:
    """The options for each group of measures."""
    one_of("recipe", name, RECIPES)
    sex, site, icv = roles.get(SEX), roles.get(SITE), spec.icv or "ICV"

    def filled(columns: Sequence[str], **defaults: Any) -> ModelSpec:
        wanted = {key: value for key, value in defaults.items() if not getattr(spec, key)}
        return replace(spec, measures=columns, **wanted)

    regional = measures if spec.measures else without_globals(measures)
    combat = {"harmonize_by": sex} if site else {}
    if name == "centilebrain":
        return [
            filled(
                columns,
                method="mfp",
                mu=f"fp(age, df=4) + fp({overall!r}, df=1)",
                by=sex,
                outliers=1.5,
                outliers_by=sex,
                harmonize=site and "combat-gam",
                **combat,
            )
            for overall, columns in by_global_measure(regional, icv).items()
        ]
    shared = {"method": name, "outliers": 3.0, "outliers_by": site}
    if name == "thalamic-multivariate":
        return [replace(filled(regional, **shared), covariates=[icv, *as_list(spec.covariates)])]
    head_size = "residual-within-site" if site else "residual"
    combat |= {"harmonize": site and "combat"}
    return [filled(regional, **shared, **combat, by=sex, head_size=head_size)]
