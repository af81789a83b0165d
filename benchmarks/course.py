"""Change, forecasts and slopes: their calibration on synthetic and real cohorts, and their speed.

python benchmarks/course.py [synthetic] [smocc] [qtim] [nimh] [speed]
"""

import logging
import sys
import time

import numpy as np
import pandas as pd
from harness import FCON1000, SHARED

import centile

COHORTS = SHARED / "data/cohorts"
GAPS, REPETITIONS = (0.5, 2.0, 6.0), 12
TRUTHS = ("wandering", "own lines", "lines in age")


def cohort(
    rng: np.random.Generator, people: int, truth: str, measures: int, visits: int | None = None
) -> pd.DataFrame:
    """Each person keeps one gap. Measures differ in their noise, and correlate at 0.3."""

    def draw(*shape: int) -> np.ndarray:
        return 0.55 * rng.normal(size=(*shape, 1)) + 0.835 * rng.normal(size=(*shape, measures))

    gap = rng.choice(GAPS, people)
    count = np.full(people, visits) if visits else rng.integers(2, 7, people)
    start = rng.uniform(20, 85 - gap * (count - 1))
    noise = np.geomspace(0.04, 0.2, measures) if measures > 1 else 0.1
    own, other, tables = draw(people), draw(people), []
    for visit in range(count.max()):
        years, age = (visit * gap)[:, None], (start + visit * gap)[:, None]
        if truth == "wandering":
            kept = np.exp(-gap / 10)[:, None]
            other = kept * other + np.sqrt(1 - kept**2) * draw(people)
            true = np.sqrt(0.6) * own + np.sqrt(0.4) * other
        elif truth == "own lines":
            true = own + 0.08 * years * other
        else:
            true = own + 0.04 * (age - 50) * other
        z = np.sqrt(1 - noise) * true + np.sqrt(noise) * draw(people) - 0.04 * years
        table = pd.DataFrame(100 - 0.3 * age + 5 * z).add_prefix("m")
        labels = {"id": np.arange(people), "age": age[:, 0], "gap": gap}
        tables.append(pd.concat([table, pd.DataFrame(labels)], axis=1)[visit < count])
    table = pd.concat(tables, ignore_index=True)
    return table.assign(id=f"p{rng.integers(10**9)}n" + table.id.astype(str))


def beyond(z: pd.Series) -> float:
    return 100 * (z.dropna().abs() > 1.96).mean()


def synthetic() -> None:
    print("Percent of new healthy people beyond 1.96, by gap")
    for controls, measures in ((50, 20), (30, 20), (50, 1)):
        for truth in TRUTHS:
            rng, changes, slopes = np.random.default_rng(0), [], []
            model = centile.fit(cohort(rng, 2000, truth, measures, 1), measures="m*", workers=1)
            for _ in range(REPETITIONS * (4 if measures == 1 else 1)):
                healthy, new = (cohort(rng, n, truth, measures) for n in (controls, 300))
                changes.append(model.change(new, controls=healthy))
                slopes.append(model.slopes(new, controls=healthy))
            rates = pd.concat(changes).groupby("gap")[["z_diff", "z_gain"]].agg(beyond)
            rates["slope_z"] = pd.concat(slopes).groupby("gap").slope_z.agg(beyond)
            print(f"{controls} controls, {measures} measures, {truth}:", end=" ")
            print(rates.round(1).to_dict("list"))


def smocc() -> None:
    table = pd.read_csv(COHORTS / "smocc/smocc_200.csv").dropna(subset="hgt")
    table, found = table[["id", "age", "sex", "hgt"]], []
    fold = pd.factorize(table.id)[0] % 5
    for k in range(5):
        model, new = centile.fit(table[fold != k], workers=1), table[fold == k]
        new = new.sort_values(["id", "age"], ignore_index=True)
        scores = model.change(new).set_index("row")
        # A forecast starts from a second visit, so the visit before last is kept with the last.
        ahead = new.groupby("id").age.diff(-1).abs().round(2)
        for gap in ahead.dropna().unique():
            due = new.index[(ahead == gap) & new.index.isin(scores.index)]
            if len(due):
                ranges = model.change(new, interval=gap).set_index("row").loc[due]
                scores.loc[due, ["low", "high"]] = ranges[["next_low", "next_high"]].to_numpy()
        scores["next"] = new.hgt.shift(-1)
        twos = pd.concat([new.loc[scores.row_before], new.loc[scores.index]], ignore_index=True)
        twos["id"] = np.tile(scores.index, 2)
        scores["last_only"] = model.change(twos).sort_values("row").z_gain.to_numpy()
        found.append(scores.assign(**forecast_errors(model, new, scores)))
    scores = pd.concat(found, ignore_index=True)
    thirds = scores.groupby(pd.qcut(scores.age, 3), observed=True)
    print("SMOCC, SD by third of age:", thirds[["z_gain", "z_diff"]].std().round(2).to_dict("list"))
    known = scores.dropna(subset=["low", "next"])
    print(f"95% forecasts cover {known.next.between(known.low, known.high).mean():.1%}")
    errors = scores[["whole", "last"]].dropna().pow(2).mean().pow(0.5)
    print("RMS error in cm, from the third visit on:", errors.round(3).to_dict())


def forecast_errors(model: centile.Model, new: pd.DataFrame, scores: pd.DataFrame) -> dict:
    """The forecast's median is the value whose z_gain is 0, by Newton's method."""
    rows = scores.index[new.groupby("id").cumcount()[scores.index] >= 2]
    errors = {}
    for name, visits in (("whole", None), ("last", 2)):
        pasts = [new[(new.id == new.id[row]) & (new.index <= row)] for row in rows]
        pasts = [past.tail(visits or len(past)).assign(id=past.index[-1]) for past in pasts]
        table = pd.concat(pasts, ignore_index=True)
        last = ~table.id.duplicated(keep="last")
        shift = pd.Series(0.0, table.id[last])
        for _ in range(10):
            heights = table.hgt - table.id.map(shift) * last
            at, near = (
                model.change(table.assign(hgt=heights + nudge * last)).groupby("row").z_gain.last()
                for nudge in (0, 0.01)
            )
            shift += (0.01 * at / (near - at)).clip(-1, 1)[table.index[last]].to_numpy()
        errors[name] = shift
    return errors


def qtim() -> None:
    folder = COHORTS / "qtim"
    table = centile.read(folder / "participants.tsv", *sorted(folder.glob("fs5.3_ses-0*.tsv")))
    table = table.assign(visit=1 + table.participant_id.duplicated())
    measures, found = ["*_thickavg", "*_surfarea", "?hippo", "?thal", "?put", "?caud"], []
    fold = pd.factorize(table.family_id)[0] % 5
    for k in range(5):
        model = centile.fit(table[fold != k], measures=measures, workers=1)
        found.append(model.change(table[fold == k]))
    scores = pd.concat(found)
    kinds = scores.group.astype(float).map({1: "retests", 2: "follow-ups"})
    print("QTIM, families held out:")
    print(scores.groupby(kinds.to_numpy()).z_diff.agg(["mean", "std", beyond, "count"]).round(2))


def nimh() -> None:
    data = COHORTS / "nimh_cz_longitudinal/LNM_data.csv"
    options = {"where": "group=control", "sex_codes": "F=0,M=1"}
    model = centile.fit(FCON1000, measures="*_thickness", workers=1).adapt(data, **options)
    scores = model.change(data, **options)
    print("NIMH-CZ:")
    for name in ("z_diff", "z_gain"):
        print(name, scores.groupby("group")[name].agg(["mean", "std", beyond]).round(2))
    shifts = centile.groups(scores, control="control").shifts
    print("Regions that differ at q < 0.05:", int((shifts.q < 0.05).sum()))


def speed() -> None:
    from centile.model import visits

    rng = np.random.default_rng(0)
    table = cohort(rng, 5000, "wandering", 150, 4).drop(columns="gap")
    person = pd.factorize(table.id)[0]
    table = table.assign(sex=np.where(person % 2, "F", "M"), site=person % 5, arm=person % 17)

    def seconds(name: str, work) -> object:
        start = time.process_time()
        result = work()
        print(f"{name}: {time.process_time() - start:.2f} CPU seconds")
        return result

    model = seconds("fit", lambda: centile.fit(table, measures="m*", workers=1))
    kept, visits.MIN_FOR_A_COURSE = visits.MIN_FOR_A_COURSE, len(table)
    seconds("fit with no course", lambda: centile.fit(table, measures="m*", workers=1))
    visits.MIN_FOR_A_COURSE = kept
    for where in (None, "arm=0", "arm=*"):
        seconds(
            f"change and slopes, where={where}",
            lambda w=where: (model.change(table, where=w), model.slopes(table, where=w)),
        )


if __name__ == "__main__":
    logging.getLogger("centile").setLevel(logging.ERROR)
    for part in (synthetic, smocc, qtim, nimh, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
