"""The steps of the three jobs. They run in a worker, and return plain data for the pages."""

import base64
import io
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import centile
from centile.data.headers import VISIT, usual_role
from centile.data.plain_names import plain_name, plain_names
from centile.data.regions import region
from centile.data.sides import is_derived
from centile.errors import InputError
from centile.io.files import file_names
from centile.messages import parts_of
from centile.reports.check import draw_ages
from centile.reports.figures import Figure
from centile.reports.person import NO_SCORE
from centile.terms.variables import AGE, SEX, SITE
from centile.web.cards import Card, card_of
from centile.web.doubts import Look, second_look, vet_healthy, vet_sexes
from centile.web.pool import tell_progress
from centile.web.work import Work, as_pattern, command
lazy from centile.reports.evaluation import were_judged

LOCAL = "local.centile"
MODEL = "norms.centile"
MAX_ROWS, SHOWN = 5_000, 200
Page = dict[str, Any]


def ready_norms(work: Work) -> list[Page]:
    return list(centile.norms().to_dict("records"))


def describe(work: Work) -> Card:
    return card_of(work.model())


def score(work: Work) -> Page:
    model, name = work.model(), work.norms
    earlier = _controls(model)
    if work.files["controls"]:
        tell_progress("Learning your scanner from the controls")
        vet_healthy(work, "controls")
        model, name = work.call(model.adapt, ["adapt", name], "controls", output=LOCAL), LOCAL
    controls = {site: n for site, n in _controls(model).items() if earlier.get(site) != n}
    vet_sexes(work, work.scored)
    tell_progress("Scoring")
    kept: Any = io.BytesIO()
    kept.name = "findings.parquet"  # Unlike CSV, it gives back IDs exactly as they were.
    scoring, words = partial(model.score, findings=kept), ["score", name]
    scores = work.call(scoring, words, work.scored, output="scores.csv")
    work.done.commands[-1] += " --findings findings.csv"
    centile.write(findings := pd.read_parquet(io.BytesIO(kept.getvalue())), "findings.csv")
    look = second_look(work, model, judge=len(findings) > 1)
    people = _people(findings, scores, look)
    if not any(each["scored"] for each in people):
        for remark in work.done.remarks:
            if remark.slot == work.scored and remark.message.options:
                raise InputError(remark.message)
    order = sorted(people, key=lambda each: (not each["finding"], not each["odd"]))
    return {
        "people": sorted(order, key=lambda each: not each["scored"])[:MAX_ROWS],
        "odd": sum(each["odd"] for each in people),
        "unjudged": sum(each["unjudged"] for each in people),
        "unrecognised": look.unrecognised,
        "controls": sum((controls or earlier).values()),
        "uncovered": any(each["of_age"] and not each["scored"] for each in people),
        "count": len(people),
        "found": sum(each["finding"] is True for each in people),
        "partly": sum(bool(each["scored"] and (each["lost"] or each["blank"])) for each in people),
        "unscored": sum(not each["scored"] for each in people),
        "measures": max(each["scored"] for each in people),
        "unadapted": bool(work.files["controls"]) and "adapted" not in {*findings.site_adjustment},
        "ages": card_of(model).ages,
        "report": len(people) == 1 and person_report(work, people[0], model),
    }


def _controls(model: centile.Model) -> dict[str, int]:
    """How many each site was learnt from, in the measures that had most."""
    adaptations = (each.adaptation for each in model.submodels)
    return dict(sorted(pair for a in adaptations for pair in zip(a.sites, a.controls, strict=True)))


def _people(findings: pd.DataFrame, scores: pd.DataFrame, look: Look) -> list[Page]:
    names = plain_names(scores["measure"].unique())
    facts = scores.drop_duplicates("row").set_index("row").reindex(columns=[AGE, SEX, SITE])
    # As in a report, an index or a sum repeats its two sides and is not counted with them.
    own = scores["measure"].isin([name for name in names if not is_derived(name)])
    facts["counted"] = ((scores["status"] == "ok") & own).groupby(scores["row"]).sum()
    lost = scores[(scores["status"] != "ok") & scores["value"].notna()]
    reasons = lost.value_counts(["row", "status"]).reset_index().drop_duplicates("row")
    facts["status"] = reasons.set_index("row")["status"].astype(str)
    facts["lost"] = own[lost.index].groupby(lost["row"]).sum()
    table = findings[["row", "id", "finding", "regions", "globals", "scored"]]
    visit = next((name for name in findings if usual_role(name) == VISIT), None)
    table = table.join(facts, on="row").assign(k=range(len(table)), visit=findings.get(visit))
    people: list[Page] = table.astype(object).where(table.notna(), None).to_dict("records")
    for each in people:
        regions = [names.get(name, name) for name in (each["regions"] or "").split("; ") if name]
        each["regions"] = regions + ["The measures taken together"] * bool(each["globals"])
        # With its sides lost, an asymmetry clears nobody.
        bare = each["lost"] and not each["finding"]
        each["scored"] = each.pop("counted") or (0 if bare else each["scored"])
        cause = look.causes.get(each["k"]) if each["status"] == "out_of_range" else None
        each["why"], each["of_age"] = cause or (NO_SCORE.get(each["status"]), False)
        each["verdict"] = verdict = look.verdicts.get(each["k"])
        each["blank"] = verdict.blank if verdict and verdict.is_latest else []
        odd = each["lost"] or (verdict and verdict.is_latest and verdict.odd)
        each["odd"] = bool(each["scored"] and not each["finding"] and odd)
        cleared = each["scored"] and each["finding"] is False
        each["unjudged"] = bool(len(people) > 1 and cleared and not (verdict or odd))
    return people


def _reports(work: Work, model: centile.Model | None, person: str, folder: str) -> list[Path]:
    name = LOCAL if work.files["controls"] else work.norms
    function = partial(centile.report, model or centile.load(name))
    shutil.rmtree(folder, ignore_errors=True)
    return list(work.call(function, ["report", name], work.scored, person=person, output=folder))


def person_report(work: Work, person: Page, model: centile.Model | None = None) -> Page:
    files = _reports(work, model, str(person["id"]), f"report-{person['k']}")
    # Where sites share an ID, each of those people has a file.
    names = [
        file_names([name])[0] for name in (f"{person['id']}_{person[SITE]}", str(person["id"]))
    ]
    file = next((file for file in files if file.stem in names), files[0])
    return {"file": str(file), "command": work.done.commands[-1]}


def all_reports(work: Work) -> Page:
    count = len(_reports(work, None, "*", "reports"))
    shutil.make_archive("reports", "zip", "reports")
    return {"count": count}


def check(work: Work) -> Page:
    tell_progress("Looking the data over")
    found = work.call(centile.check, ["check"], "cohort")
    tables = {name: getattr(found, name) for name in ("suspects", "duplicates", "missing")}
    return {
        "faults": list(map(parts_of, found.faults)),
        "measures": sorted(found.measures, key=lambda name: bool(region(name))),
        "sites": len(found.sites),
        "ages": found.people[AGE].notna().any() and _png(draw_ages(found.people)),
        "thin_ages": _rows(found.thin_ages),
        **{name: _rows(table) for name, table in tables.items()},
    }


def fit(work: Work) -> Page:
    tell_progress("Fitting")
    vet_healthy(work, "cohort")
    model = work.call(centile.fit, ["fit"], "cohort", output=MODEL)
    if not (card := card_of(model)).measures:
        whys = (each.message.cause for each in work.done.remarks if each.level == "warning")
        raise InputError(" ".join(["No measure could be fitted.", *whys]))
    centile.write(model.left_out, "left-out.csv")
    first = next((m for m in card.measures if "Hippocampus" in m), next(iter(card.measures)))
    return {
        "people": model.people,
        "fitted": len(card.measures),
        "measures": len(model.measures),
        "unfitted": [name for name in model.measures if name not in card.measures],
        "ages": card.ages,
        "left_out": len(model.left_out),
        "chart": _png(model.plot(first)),
    }


def evaluate(work: Work) -> Page:
    tell_progress("Checking the fit")
    shutil.rmtree("evaluation", ignore_errors=True)
    found = work.call(centile.evaluate, ["evaluate"], "cohort", output="evaluation")
    metrics = found.metrics[found.metrics["measure"].isin([*card_of(centile.load(MODEL)).measures])]
    misfits = metrics[metrics["flagged"]].sort_values("p")
    judged = were_judged(metrics)
    return {
        "findings": found.findings,
        "judged": int(judged.sum()),
        "unjudged": list(metrics["measure"][~judged]),
        "misfits": _rows(
            misfits[["measure", "verdict"]].assign(name=misfits.measure.map(plain_name))
        ),
    }


def chart(work: Work, measure: str, at: dict[str, str]) -> Page:
    held = [f"{key}={value}" for key, value in at.items()]
    options = {"measures": as_pattern(measure), "at": held, "output": "curves.csv"}
    line = command(["curves", work.norms], options | {"figure": "chart.png"})
    return {"png": _png(work.model().plot(measure, at=at)), "command": line}


def curves(work: Work, measure: str, at: dict[str, str]) -> bytes:
    work.model().curves(measures=[measure], at=at, output=(table := io.BytesIO()))
    return table.getvalue()


def example_people(work: Work) -> None:
    """Synthetic people, drawn from the norms. Three have lost tissue."""
    people = centile.load("open").sample(200, seed=1).drop(columns=SITE).dropna()[:12]
    people = people.filter(regex=r"^(?!LI\(|[lr]h_(G|S|Lat|Pole)_|.*Vol)").reset_index(drop=True)
    people["id"] = [f"synthetic-{k:02}" for k in people.index + 1]
    people.loc[1, "Left-Hippocampus"] *= 0.6
    people.loc[4, ["Left-Thalamus", "Right-Thalamus"]] *= 0.65
    people.loc[8, people.filter(regex="^rh_.*temporal_thickness").columns] *= 0.7
    centile.write(people.round({AGE: 1}).round(3), "people/synthetic-people.csv")


def example_cohort(work: Work) -> None:
    centile.write(centile.synthetic_cohort(800, 4, patients=60), "cohort/synthetic-cohort.csv")


def _rows(table: pd.DataFrame) -> Page:
    return {"count": len(table), "rows": table.head(SHOWN).to_dict("records")}


def _png(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
