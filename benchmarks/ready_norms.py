"""Ready norms on healthy people from cohorts that they never saw, with and without controls."""

import logging
from collections.abc import Iterator

import pandas as pd
from harness import FCON1000, SHARED, abide
from new_sites import described

import centile
from centile.data.headers import meaning
from centile.data.sides import is_derived
from centile.model.scanners import kind_of

CONTROLS, LARGER_SITE, DRAWS = 25, 28, 5
KINDS = dict.fromkeys(["subcortical volume", "ventricle", "whole-brain volume"], "aseg volume")


def fcon1000() -> pd.DataFrame:
    table = centile.read(FCON1000).rename(columns={"sub_id": "id"})
    return table.assign(sex=table["sex"].map({0: "F", 1: "M"}))


def abide_controls() -> pd.DataFrame:
    table = abide("*.tsv").query("DX_GROUP == 2")
    people = {
        "id": table.FILE_ID,
        "site": table.SITE_ID,
        "age": table.AGE_AT_SCAN,
        "sex": table.SEX.map({1: "M", 2: "F"}),
    }
    return pd.DataFrame(people).join(table[list(filter(centile.region, table))])


def qtim() -> pd.DataFrame:
    folder = SHARED / "data/cohorts/qtim"
    table = centile.read(folder / "fs5.3_ses-01.tsv", folder / "participants.tsv")
    # Its ages are rounded down, and its two protocols count as sites.
    people = {"id": table.participant_id, "site": table.ses01_T1w_acq, "age": table.age + 0.5}
    return pd.DataFrame(people).join(table[["sex", *filter(centile.region, table)]])


def kind(measure: str) -> str:
    if is_derived(measure):
        return "asymmetry"
    return KINDS.get(found := kind_of(measure), found)


def by_kind(scores: pd.DataFrame) -> pd.DataFrame:
    scores = scores.dropna(subset="z")
    kinds = scores["measure"].astype(str).map(kind)
    groups = {
        **dict(iter(scores.groupby(kinds))),
        "all volumes": scores[kinds.str.endswith("volume")],
    }
    return pd.DataFrame(
        {
            name: {"people": g["id"].nunique(), "sites": g["site"].nunique(), **described(g["z"])}
            for name, g in groups.items()
        }
    ).T


def verdicts(findings: pd.DataFrame) -> dict[str, float]:
    found = findings["finding"]
    return {"a finding": 100 * found.sum() / len(found), "no verdict": 100 * found.isna().mean()}


def adapted(
    model: centile.Model, people: pd.DataFrame
) -> Iterator[tuple[centile.Model, pd.DataFrame]]:
    """For each draw of controls at the larger sites, the model and the people who are left."""
    larger = people.groupby("site").filter(lambda site: len(site) >= LARGER_SITE)
    for seed in range(DRAWS if len(larger) else 0):
        controls = larger.groupby("site").sample(CONTROLS, random_state=seed)
        yield model.adapt(controls, workers=1), larger.drop(controls.index)


def accuracy(name: str, model: centile.Model, people: pd.DataFrame) -> None:
    """`people` have the columns id, age, sex and site. Each counts once."""
    spans = model.summary()[["measure", "age_low", "age_high"]]
    people = people[people["age"].between(spans["age_low"].min(), spans["age_high"].max())]
    scores, findings = {}, {}
    for label, guards in {"No controls": True, "No controls or guards": False}.items():
        options = {"new_sites": "population", "guards": guards, "workers": 1}
        scores[label], findings[label] = (
            model.score(people, **options),
            model.findings(people, **options),
        )
    local, has = [], set(map(meaning, scores[label]["measure"].unique()))
    # Controls count only within a measure's ages, so each span of ages has its own draws.
    for (low, high), some in spans.groupby(["age_low", "age_high"])["measure"]:
        within = people[people["age"].between(low, high)]
        if has & set(map(meaning, some)):
            local += [
                m.score(others, measures=list(some), workers=1)
                for m, others in adapted(model, within)
            ]
    scores["Adapted"] = pd.concat(local, ignore_index=True)
    findings["Adapted"] = pd.concat(
        m.findings(others, workers=1) for m, others in adapted(model, people)
    )
    print(f"{name}: {len(people)} people at {people['site'].nunique()} sites")
    print(pd.concat({k: by_kind(v) for k, v in scores.items()}, axis=1).round(2).to_string())
    print(pd.DataFrame({k: verdicts(v) for k, v in findings.items()}).round(1))


def sensitivity(name: str, model: centile.Model, people: pd.DataFrame) -> None:
    """The percent with a finding, and with no controls, after a loss in both hippocampi."""
    people, sides = people[people["age"].between(18, 30)], ["Left-Hippocampus", "Right-Hippocampus"]
    for loss in (0, 0.3, 0.4):
        ill = people.assign(**(people[sides] * (1 - loss)))
        whole, narrow = (model.findings(ill, measures=some, workers=1) for some in (None, sides))
        z = model.score(ill, measures=sides, workers=1).groupby("row")["z"].min().dropna()
        print(
            f"{name}, loss of {loss:.0%}: a finding in {whole['finding'].mean():.0%}, or in "
            f"{narrow['finding'].mean():.0%} of the hippocampi alone; under centile 0.1 in "
            f"{(z < -3.09).mean():.0%}"
        )


def main() -> None:
    logging.disable()
    accuracy("open on fcon1000", centile.load("open"), fcon1000())
    accuracy("open on ABIDE", centile.load("open"), abide_controls())
    pcn = centile.import_model(SHARED / "data/published_models/pcn")
    accuracy("pcn on QTIM", pcn, qtim())
    for name, model in (("open", centile.load("open")), ("pcn", pcn)):
        sensitivity(name, model, fcon1000())


if __name__ == "__main__":
    main()
