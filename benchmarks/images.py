"""Fit and score synthetic images from the command line: `images.py VOXELS PEOPLE [OPTIONS...]`."""

import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from harness import watched


def write_study(folder: Path, voxels: int, people: int) -> Path:
    """Skewed values, whose mean and spread change with age."""
    rng, shape = np.random.default_rng(0), (voxels // 100, 10, 10)
    age = rng.uniform(8, 85, people)
    slope, bend, widening, skew = rng.normal(0, [[1], [0.5], [0.15], [0.15]], (4, voxels))
    for k, x in enumerate((age - 45) / 40):
        noise = np.sinh(np.arcsinh(rng.standard_normal(voxels)) + skew)
        values = 50 + slope * x + bend * x * x + np.exp(widening * x) * noise
        image = nib.Nifti1Image(values.astype(np.float32).reshape(shape), np.eye(4))
        image.to_filename(folder / f"{k}.nii")
    table = pd.DataFrame({"id": range(people), "age": age, "sex": rng.choice(["F", "M"], people)})
    table["image"] = [f"{k}.nii" for k in range(people)]
    table.to_csv(folder / "people.csv", index=False)
    table[:1].to_csv(folder / "one.csv", index=False)
    return folder / "people.csv"


def main(voxels: str, people: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table, model = write_study(folder, int(voxels), int(people)), folder / "m.centile"
        for label, arguments in {
            "fit": ["fit", table, "--images", "image", "-o", model, *options],
            "score one": ["score", model, folder / "one.csv", "-o", folder / "one"],
            "score all": ["score", model, table, "-o", folder / "all"],
        }.items():
            print("{}: {:.1f} s, {:.0f} MB".format(label, *watched(*arguments)), flush=True)
        fitted = np.mean(nib.load(folder / "m-maps/status.nii.gz").get_fdata() == 1)
        print(f"{fitted:.2%} of voxels fitted; the model is {model.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
