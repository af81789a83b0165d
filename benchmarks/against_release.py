"""Compare this checkout's results and speed with a release's. Exit with 1 if results differ."""

import argparse
import compileall
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from harness import COHORTS, FCON1000, MODELS, ONE_THREAD, heavy_tailed, timed

CHECKOUT = Path(__file__).resolve().parents[1]
PARTS = ("tables", "images", "speed", "fits")
RECIPES = ("centilebrain", "thalamic-univariate", "thalamic-multivariate")
THICKNESSES = ["?h_G_cuneus_thickness", "lh_G_front_sup_thickness", "rh_S_central_thickness"]
VOLUMES = ["Left-Hippocampus", "Right-Thalamus-Proper", "Left-Lateral-Ventricle", "CC_Central"]
TOLERANCE = 1e-8


def on_tables(**options: Any) -> dict[str, pd.DataFrame]:
    import centile

    table = centile.read(FCON1000)
    table["MeanThickness"] = table.filter(like="MeanThickness").mean(axis=1)
    measures = None if options.get("method") == "auto" else THICKNESSES + VOLUMES
    model = centile.fit(table, measures=measures, workers=1, **options)
    return {"scores": model.score(table, workers=1), "curves": model.curves(workers=1)}


def on_images(**options: Any) -> dict[str, pd.DataFrame]:
    import centile

    model = centile.fit("../people.csv", images="image", workers=1, **options)
    maps = Path(options["method"])
    model.score("../people.csv", output=maps, workers=1)
    z = {path.name: nib.load(path).get_fdata().ravel() for path in sorted(maps.glob("*_z.nii.gz"))}
    return {"scores": pd.DataFrame(z), "curves": model.curves(1, 1, 1)}


def write_images(folder: Path, people: int = 150, shape: tuple[int, ...] = (3, 3, 2)) -> None:
    """Skewed values that depend on age, sex and site, with one empty voxel and a few holes."""
    rng, voxels = np.random.default_rng(0), int(np.prod(shape))
    age, sex, site = rng.uniform(8, 85, people), *rng.integers(0, [[2], [3]], (2, people))
    slope, bend, widening, skew = rng.normal(0, [[1], [0.5], [0.15], [0.15]], (4, voxels))
    for k, x in enumerate((age - 45) / 40):
        noise = np.exp(widening * x) * np.sinh(np.arcsinh(rng.standard_normal(voxels)) + skew)
        values = 20 + slope * x + bend * x * x + 0.5 * sex[k] + 0.4 * site[k] + noise
        values[:2] = 0, values[1] if k % 10 else np.nan
        image = nib.Nifti1Image(values.astype(np.float32).reshape(shape), np.eye(4))
        image.to_filename(folder / f"{k}.nii")
    table = pd.DataFrame({"id": [f"p{k}" for k in range(people)], "age": age})
    table["sex"], table["site"] = np.array(["F", "M"])[sex], np.array(["a", "b", "c"])[site]
    table["eTIV"] = rng.normal(1.5e6, 1.5e5, people)
    table["image"] = [f"{k}.nii" for k in range(people)]
    table.to_csv(folder / "people.csv", index=False)


def record(source: str, part: str) -> None:
    """Save every method's results in the current folder. This runs in a process of its own."""
    import centile
    from centile.methods import METHODS

    if not Path(centile.__file__).is_relative_to(source):
        sys.exit(f"centile came from {centile.__file__}, not from {source}.")
    logging.getLogger("centile").setLevel(logging.ERROR)
    work = on_tables if part == "tables" else on_images
    covariates = {"thalamic-multivariate": ["eTIV"]}
    results = {name: work(method=name, covariates=covariates.get(name)) for name in METHODS}
    if part == "tables":
        results |= {f"recipe {name}": work(recipe=name) for name in RECIPES}
    pd.to_pickle(results, "results.pickle")


def time_fit(model: str) -> None:
    """Save the CPU seconds of a fit on one core. This runs in a process of its own."""
    import centile

    logging.getLogger("centile").setLevel(logging.ERROR)
    table = pd.read_parquet("../cohort.parquet")
    seconds = timed(lambda: centile.fit(table, workers=1, **MODELS[model]), 1).cpu
    Path("seconds").write_text(str(seconds))


def run(source: Path, folder: Path, *arguments: object, **settings: str) -> float:
    """The wall seconds of a fresh interpreter that takes centile from `source`."""
    environment = ONE_THREAD | {"PYTHONPATH": f"{source}:{CHECKOUT / 'benchmarks'}"} | settings
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)
    if done.returncode:
        sys.exit(f"The run under {source} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - start


def difference(old: pd.DataFrame | None, new: pd.DataFrame | None) -> float:
    """The largest, relative to values over 1. Infinite if the layout, text or blanks differ."""
    if old is None or new is None or len(old) != len(new) or list(old) != list(new):
        return np.inf
    numeric = list(old.select_dtypes("number"))
    if not old.drop(columns=numeric).astype(str).equals(new.drop(columns=numeric).astype(str)):
        return np.inf
    a, b = old[numeric].to_numpy(float), new[numeric].to_numpy(float)
    unequal = (a != b) & ~(np.isnan(a) & np.isnan(b))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(a - b)[unequal] / np.maximum(1, np.abs(a[unequal]))
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def compare_results(part: str, sources: Sequence[Path], folders: Sequence[Path]) -> float:
    code = "import sys, against_release; against_release.record(*sys.argv[1:])"
    for source, folder in zip(sources, folders, strict=True):
        run(source, folder, "-c", code, source, part)
    old, new = (pd.read_pickle(folder / "results.pickle") for folder in folders)
    print(f"\n{'Largest difference on ' + part:30}{'scores':>10}{'curves':>10}")
    worst = 0.0
    for name in old:
        gaps = [difference(old[name][kind], new.get(name, {}).get(kind)) for kind in old[name]]
        mark = "  differs" if max(gaps) > TOLERANCE else ""
        print(f"{name:30}{gaps[0]:10.2g}{gaps[1]:10.2g}{mark}", flush=True)
        worst = max(worst, *gaps)
    return worst


def in_turns(name: str, measure: Callable[[int], float], repeats: int) -> None:
    """`measure` is given 0 for the release and 1 for the checkout, which take turns to lead."""
    seconds: tuple[list[float], list[float]] = [], []
    for turn in range(repeats):
        for k in (turn % 2, 1 - turn % 2):
            seconds[k].append(measure(k))
    old, new = map(median, seconds)
    # A shared machine's speed drifts, so each turn gives a ratio of its own.
    ratio = median(a / b for a, b in zip(*seconds, strict=True))
    print(f"{name:30}{old:10.2f}{new:10.2f}{ratio:14.2f}", flush=True)


def heading(kind: str, repeats: int) -> None:
    title = f"{kind} seconds, median of {repeats}"
    print(f"\n{title:30}{'release':>10}{'checkout':>10}{'times faster':>14}")


def compare_speed(sources: Sequence[Path], folders: Sequence[Path], repeats: int) -> None:
    def seconds(command: list[object], k: int, cached: bool = True) -> float:
        with tempfile.TemporaryDirectory() as empty:
            settings = {} if cached else {"NUMBA_CACHE_DIR": empty}
            return run(sources[k], folders[k], "-m", "centile", *command, **settings)

    heading("Wall", repeats)
    heavy_tailed(50, 2, 5).to_csv(folders[0].parent / "few.csv", index=False)
    few: list[object] = ["fit", "../few.csv", "-o", "few.centile"]
    for name, command in {
        "fit fcon1000": ["fit", FCON1000, "-o", "m.centile"],
        "score fcon1000": ["score", "m.centile", FCON1000, "-o", "scores.csv"],
        "curves": ["curves", "m.centile", "-o", "curves.csv"],
        "fit 50 people": few,
    }.items():
        for k in (0, 1):  # To warm up
            seconds(command, k)
        in_turns(name, partial(seconds, command), repeats)
    in_turns("the same, after installing", partial(seconds, few, cached=False), repeats)


def compare_fits(sources: Sequence[Path], folders: Sequence[Path], repeats: int) -> None:
    def seconds(model: str, k: int) -> float:
        code = "import sys, against_release; against_release.time_fit(sys.argv[1])"
        run(sources[k], folders[k], "-c", code, model)
        return float((folders[k] / "seconds").read_text())

    heading("CPU", repeats)
    for people, sites, measures in COHORTS:
        heavy_tailed(people, sites, measures).to_parquet(folders[0].parent / "cohort.parquet")
        for model in MODELS:
            in_turns(f"{model}, {people:,} by {measures}", partial(seconds, model), repeats)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default="931e934")
    parser.add_argument("--repeats", type=int, default=5, help="of each timed job")
    for part in PARTS:
        parser.add_argument(f"--{part}", action="store_true", help="run only the parts named")
    options, worst = parser.parse_args(), 0.0
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        export = ["git", "-C", CHECKOUT, "archive", options.revision, "src"]
        subprocess.run(["tar", "-xC", root], input=subprocess.check_output(export), check=True)
        sources, folders = [root / "src", CHECKOUT / "src"], [root / "release", root / "checkout"]
        for source, folder in zip(sources, folders, strict=True):
            compileall.compile_dir(source, quiet=1)
            folder.mkdir()
        write_images(root)
        for part in [part for part in PARTS if getattr(options, part)] or PARTS:
            if part == "speed":
                compare_speed(sources, folders, options.repeats)
            elif part == "fits":
                compare_fits(sources, folders, options.repeats)
            else:
                worst = max(worst, compare_results(part, sources, folders))
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
