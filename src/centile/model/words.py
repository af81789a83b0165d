"""Say what was fitted, as a table and in plain words."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from centile.errors import counted, listing
from centile.families import PARAMETERS
from centile.methods.screening import STATUS_MEANINGS
from centile.model.contents import Contents
from centile.terms.term import TermSpec
from centile.terms.variables import AGE, SITE, Factor, Variables

_PARAMETER_WORDS = ("Location (mu)", "Spread (sigma)", "Shape (nu)", "Shape (tau)")
NOTABLE_SHAPE = 0.06


def term_words(
    specs: Sequence[TermSpec], variables: Variables, headers: Mapping[str, str]
) -> tuple[str, ...]:
    def varies(name: str | None) -> bool:
        variable = variables.get(name or "")
        return len(variable.levels) > 1 if isinstance(variable, Factor) else variable is not None

    words = []
    for spec in (spec for spec in specs if varies(spec.column)):
        name = ("" if spec.log_shift is None else "log ") + headers[spec.column]
        if spec.kind == "random":
            text = f"a random effect of {name}"
        elif isinstance(variables[spec.column], Factor):
            text = f"an effect of {name}"
        else:
            text = {
                "s": f"a smooth curve in {name}",
                "cs": f"a cubic spline in {name} (df {spec.df})",
                "poly": f"a polynomial in {name} (degree {spec.size})",
            }.get(spec.kind, f"a straight line in {name}")
        if spec.by and varies(spec.by):
            text += f" for each {headers[spec.by]}" + (", partly shared" if spec.pool else "")
        words.append(text + (", shrunk towards none" if spec.shrink else ""))
    return tuple(words)


def summary(contents: Contents) -> pd.DataFrame:
    fitted = contents.fitted
    fits, ok = fitted.fits, fitted.fits.status == "ok"
    edf = np.where(ok[:, None], fits.edf, np.nan)
    return pd.DataFrame(
        {
            "measure": contents.measures,
            "n": fits.n,
            "family": fitted.family.name,
            "edf": edf.sum(axis=1),
            "deviance": np.where(ok, fits.deviance, np.nan),
            "status": fits.status,
            "method": contents.method,
            "scale": np.where(fits.estimates.scale.bend > 0, "log", "linear"),
            "left_out": fits.left_out,
            **{f"edf_{name}": column for name, column in zip(PARAMETERS, edf.T, strict=False)},
            "description": [_measure_words(contents, k) for k in range(len(ok))],
        }
    )


def _measure_words(contents: Contents, k: int) -> str:
    family, structure, fits = (
        contents.fitted.family,
        contents.fitted.structure,
        contents.fitted.fits,
    )
    if fits.status[k] != "ok":
        return f"not fitted: {STATUS_MEANINGS[fits.status[k]]}"
    words = ["on a log scale"] if fits.estimates.scale.bend[k] else []
    words.append(f"{fits.edf[k, 0]:.1f} df for location and {fits.edf[k, 1]:.1f} for spread")
    intercepts = fits.estimates.coefficients[k, structure.starts[:-1]]
    if family.name.startswith("shasho") and not any(contents.terms[2:]):
        skew, log_tau = intercepts[2:]
        words.append(_one_of(skew, "skewed left", "about symmetric", "skewed right"))
        words.append(_one_of(log_tau, "heavy tails", "about normal tails", "light tails"))
    if structure.group == SITE:
        for parameter, sd in zip(structure.grouped, fits.group_sd[k], strict=True):
            if parameter == 0:
                words.append(f"sites shift it by about {sd / np.exp(intercepts[1]):.2f} sigma")
            elif parameter == 1:
                words.append(f"sites change its spread by about {sd:.0%}")
    if fits.left_out[k]:
        words.append(f"{counted(fits.left_out[k], 'value')} left out")
    return "; ".join(words)


def _one_of(shape: float, below: str, near: str, above: str) -> str:
    return below if shape < -NOTABLE_SHAPE else above if shape > NOTABLE_SHAPE else near


def failure_notes(contents: Contents) -> list[str]:
    status, notes = contents.fitted.fits.status, []
    for name, meaning in STATUS_MEANINGS.items():
        if failed := [contents.measures[k] for k in np.flatnonzero(status == name)]:
            notes.append(f"Not fitted, because {meaning} ({name}): {listing(failed)}.")
    return notes


def describe(contents: Contents) -> str:
    fitted, fits = contents.fitted, contents.fitted.fits
    lines = [
        f"A normative model of {counted(len(contents.measures), 'measure')} "
        f"({np.count_nonzero(fits.status == 'ok'):,} fitted), from "
        f"{counted(contents.people, 'person', 'people')}, by the method '{contents.method}'.",
        "",
    ]
    for name, variable in contents.variables.items():
        if isinstance(variable, Factor):
            detail = listing(variable.levels, 30)
        else:
            detail = (
                f"{variable.minimum:g} to {variable.maximum:g}; scored from {variable.low:.4g} "
                f"to {variable.high:.4g}"
            )
        title = contents.age_label if name == AGE else contents.headers[name]
        lines.append(f"  {title}: {detail}")
    lines += ["", f"  Distribution: {fitted.family.description}"]
    for title, terms in zip(_PARAMETER_WORDS, contents.terms, strict=False):
        lines.append(f"  {title}: {'; '.join(terms) or 'the same for everyone'}")
    lines.append("")
    if fitted.predictive:
        lines.append("Scores and curves allow for the fit's own uncertainty.")
    if logged := [contents.measures[k] for k in np.flatnonzero(fits.estimates.scale.bend)]:
        lines.append(f"On a log scale: {listing(logged)}.")
    if total := int(fits.left_out.sum()):
        lines.append(f"Left out of the fit as gross or impossible: {counted(total, 'value')}.")
    return "\n".join([*lines, *failure_notes(contents)]).rstrip()
