"""Fit src/centile/published/open.centile, the model that comes with centile.

    python tools/make_open.py FOLDER

docs/open.md lists the files that the folder must hold.
"""

import io
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import open_sources as sources
import pandas as pd

import centile
from centile.data.sides import with_derived
from centile.io.reading import as_table
from centile.model.credit import Credit
from centile.model.joint import can_join, learn_joint

TARGET = Path(__file__).parents[1] / "src/centile/published/open.centile"
FACTS = ["id", "visit", "age", "sex", "site", "family"]
ASYMMETRIES = [
    f"LI({name})"
    for name in [*sources.PAIRED[:7], "Lateral-Ventricle", "Cerebellum-Cortex", "Cortex"]
]
PARTS = [
    (sources.VOLUMES, [sources.ICV]),
    (ASYMMETRIES, []),
    (sources.MEAN_THICKNESS, []),
    (sources.DK_THICKNESS, []),
    (sources.DK_SIZES, [sources.ICV]),
    (sources.DESTRIEUX, []),
]
"""Measures and their covariates. Each part has its own people, and so its own ages and sites."""
KEPT_BITS = 20
CREDIT = Credit(
    name="open",
    about=(
        "Healthy volunteers from seven open studies, mostly young adults: five in six were aged "
        "18 to 30, and none was over 44. Three in five are Australian twins and their siblings."
    ),
    software="FreeSurfer, of several versions from 5.3 on",
    licence="CC BY 4.0",
    instead="The norms 'open' are of teenagers and young adults. For other ages, use 'pcn'.",
    citations=(
        "Strike LT et al. (2019). Genetic complexity of cortical structure: differences in genetic "
        "and environmental factors influencing cortical surface area and thickness. Cerebral "
        "Cortex 29, 952-962. Data: Queensland Twin IMaging, doi:10.18112/openneuro.ds004169.v1.0.0",
        "Snoek L et al. The Amsterdam Open MRI Collection, a set of multimodal MRI datasets for "
        "individual difference analyses. Data: PIOP2, doi:10.18112/openneuro.ds002790.v2.0.0",
        "Cohen-Adad J et al. Spinal Cord MRI Public Database (Multi-subjects), "
        "doi:10.18112/openneuro.ds002902.v1.0.0. Measured by Labounek et al., Body size interacts "
        "with the structure of the central nervous system",
        "Zareba MR et al. (2021). Late chronotype is linked to greater cortical thickness in the "
        "left fusiform and entorhinal gyri. Biological Rhythm Research. Data: "
        "doi:10.18112/openneuro.ds003826.v1.1.0",
        "OpenNeuro data sets ds000222, ds003469 and ds003653. Their measures, and those of "
        "ds003826, were published with PCNtoolkit",
    ),
)


def fit_open(scans: pd.DataFrame) -> centile.Model:
    sides = with_derived(as_table(scans), ASYMMETRIES)
    scans = scans.join(
        pd.DataFrame({name: sides.numbers(name) for name in ASYMMETRIES}, scans.index)
    )
    models, held_out = [], []
    for measures, covariates in PARTS:
        table = scans[FACTS + covariates + measures].dropna(subset=measures, how="all")
        options = {"measures": measures, "covariates": covariates, "related": "family"}
        models.append(centile.fit(table, **options, workers=1))
        if joined := list(filter(can_join, measures)):
            first = table.query("visit == 1")[FACTS + covariates + joined]
            scores = centile.cv_scores(first, **options | {"measures": joined}, workers=1)
            held_out.append(scores.pivot(index="id", columns="measure", values="z")[joined])
    # A fit joins only its own measures, but a person's thicknesses and volumes go together too.
    z = pd.concat(held_out, axis=1).dropna(thresh=2)
    joint = learn_joint(z.to_numpy(), list(z))
    return centile.Model(
        [
            replace(submodel, credit=CREDIT, joint=None if k else joint)
            for k, submodel in enumerate(centile.combine(*models).submodels)
        ]
    )


def save_packed(model: centile.Model, target: Path) -> None:
    """Covariances fill the file, and they deflate well once their last digits are zeros."""
    model.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(target, "w") as packed:
        for name in source.namelist():
            content = source.read(name)
            if ".covariance." in name:
                mantissa, exponent = np.frexp(np.load(io.BytesIO(content)))
                rounded = np.ldexp(np.round(np.ldexp(mantissa, KEPT_BITS)), exponent - KEPT_BITS)
                np.save(stream := io.BytesIO(), rounded)
                content = stream.getvalue()
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    save_packed(fit_open(sources.healthy_scans(Path(sys.argv[1]))), TARGET)
