"""Turn a form into options. Only those named here can be given, and none of them is a path."""

from pathlib import Path

import pandas as pd
from werkzeug.datastructures import MultiDict

import centile
from centile.data.headers import ID
from centile.errors import InputError, listing
from centile.terms.variables import AGE, SEX, SITE
from centile.web.cards import Card
from centile.web.units import UNITS
from centile.web.work import ONE_SEX, SAME_SCANS, Answers, as_pattern

Form = MultiDict[str, str]
SINGLE = "id visit age age_unit sex site elapsed elapsed_unit decimal sheet new_sites related"
SURE = (SAME_SCANS, ONE_SEX)
SEVERAL = "where covariates ignore"


def answers_in(form: Form, file: Path) -> Answers:
    """Ages and sexes that were typed for several people become one more table, in the file."""
    answers: Answers = {name: form[name] for name in (*SINGLE.split(), *SURE) if form.get(name)}
    for name in filter(form.__contains__, SEVERAL.split()):
        answers[name] = list(filter(None, form.getlist(name)))
    answers["ignore"] = list(map(as_pattern, answers.get("ignore", [])))
    codes = zip(form.getlist("code"), form.getlist("means"), strict=False)
    answers["sex_codes"] = ",".join(f"{code}={sex}" for code, sex in codes if sex)
    chosen = {kind: form.get(f"unit:{kind}", "") for kind in UNITS}
    answers["units"] = {kind: unit for kind, unit in chosen.items() if unit in UNITS[kind]}
    if form.get("guards") == "off":
        answers["guards"] = False
    settings = {SITE: form.get("one_site", "").strip()}
    absent = dict(zip(form.getlist("absent"), form.getlist("absent_value"), strict=False))
    ids = form.getlist("typed_id")
    typed = {role: form.getlist(f"typed_{role}") for role in (AGE, SEX)}
    typed = {role: cells for role, cells in typed.items() if any(cells) and len(cells) == len(ids)}
    if ids:
        file.unlink(missing_ok=True)
    if len(ids) == 1:
        settings |= {role: cells[0] for role, cells in typed.items()}
    elif typed:
        table = pd.DataFrame({form.get("id_column") or ID: ids} | typed)
        centile.write(table, file)
    settings = {role: value for role, value in settings.items() if value} | absent
    answers["set"] = [f"{column}={value}" for column, value in settings.items()]
    return answers


def write_person(form: dict[str, str], card: Card, file: Path) -> Answers:
    """One typed person, as a table."""
    values = {key: form[f"m:{key}"] for key in card.measures if form.get(f"m:{key}")}
    covariates = {key: form[f"c:{key}"] for key in card.covariates if form.get(f"c:{key}")}
    if not values:
        raise InputError("Type at least one measure.")
    for key, each in card.covariates.items():
        needy = [card.measures[m].name for m in values if key in card.measures[m].covariates]
        if needy and key not in covariates:
            raise InputError(f"{each.name} is needed for: {listing(needy, 3, separator='; ')}.")
    person = {ID: form.get(ID, "").strip() or "Person", AGE: form.get(AGE, "")}
    person |= {SEX: form.get(SEX, "")} if card.sexes else {}
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_dict()
    centile.write(pd.DataFrame([person | covariates | numbers]), file)
    # The sex was chosen among the model's own, so even a bare code is in no doubt.
    bare = [f"{code}={code}" for code in card.sexes if code not in ("F", "M")]
    return {"sex_codes": ",".join(bare)}


def left_over(form: dict[str, str], last: dict[str, str], card: Card) -> dict[str, str]:
    """If the person has changed, the names of the boxes that still hold the last one's values."""
    names = {f"c:{key}": each.name for key, each in card.covariates.items() if not each.levels}
    names |= {f"m:{key}": each.name for key, each in card.measures.items()}
    changed = {key for key in (ID, AGE, SEX, *names) if form.get(key, "") != last.get(key, "")}
    # Under the same name, a new age or sex with nothing else new is a correction.
    corrected = form.get(ID) and changed <= {AGE, SEX}
    if corrected or not changed & {ID, AGE, SEX}:
        return {}
    return {key: name for key, name in names.items() if form.get(key) and key not in changed}


def chart_in(query: Form, card: Card) -> tuple[str, dict[str, str]]:
    """The measure to draw, and what to hold its covariates at."""
    if (measure := query.get("measure", "")) not in card.measures:
        measure = next((key for key in card.measures if "Hippo" in key), next(iter(card.measures)))
    usual = {
        key: f"{each.span[1]:.12g}" * (not each.levels) for key, each in card.covariates.items()
    }
    held = {key: query.get(f"c:{key}", usual[key]) for key in card.measures[measure].covariates}
    held |= {SEX: query.get(SEX, "")} if card.sexes else {}
    return measure, {key: value for key, value in held.items() if value}
