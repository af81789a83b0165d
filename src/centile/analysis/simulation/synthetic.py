"""A synthetic multi-site cohort with a known truth."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import expit

from centile.errors import InputError, counted
from centile.options import as_list

TYPICAL_VOLUMES = {"Hippocampus": 4100, "Thalamus": 7600, "Amygdala": 1650, "Putamen": 5200}
REGIONS = tuple(f"{side}-{name}" for name in TYPICAL_VOLUMES for side in ("Left", "Right"))
NUCLEI = {"2-AV": 130, "4-VA": 300, "5-VLa": 90, "6-VLP": 850, "7-VPL": 330}
NUCLEI |= {"8-Pul": 1350, "9-LGN": 105, "10-MGN": 70, "11-CM": 115, "12-MD-Pf": 640}
THALAMIC = (*REGIONS, *(f"{side}-{name}" for name in NUCLEI for side in ("Left", "Right")))
ATROPHIED = ("Hippocampus", "Thalamus", "2-AV", "8-Pul", "12-MD-Pf")
ATROPHY = 1.5
"""How many SDs patients lose there."""


def synthetic_cohort(
    people: int = 2000,
    sites: int = 10,
    measures: Sequence[str] | int = REGIONS,
    patients: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """Make up a cohort to try things on.

    Its volumes grow and then shrink with age. They are skewed, and depend on sex, head size and
    site.

    Args:
        people: Make this many healthy people.
        sites: Spread the people over this many sites.
        measures: Give the names of the measures, or how many there should be.
        patients: Add this many patients, who have lost volume in the hippocampus and thalamus.
        seed: Start the random numbers from this seed. The same seed gives the same cohort.

    Returns:
        A DataFrame with a row for each synthetic person. With patients, it also has the columns
        `diagnosis` and `symptom_score`.

    Example:
        >>> list(centile.synthetic_cohort(100, sites=3, measures=["Left-Thalamus"]))
        ['id', 'age', 'sex', 'site', 'icv', 'Left-Thalamus']
    """
    for name, count in {
        "people": people,
        "sites": sites,
        "patients": patients,
        "seed": seed,
    }.items():
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"{name} must be a whole number that is not negative, not {count!r}.")
    rng, n = np.random.default_rng(seed), people + patients
    if not 0 < sites <= n:
        given = f"{counted(n, 'person', 'people')} and {counted(sites, 'site')}"
        raise InputError(f"A cohort needs a site, and someone at each; not {given}.")
    names = (
        [f"region{k}" for k in range(measures)] if isinstance(measures, int) else as_list(measures)
    )
    site = rng.choice(sites, n, p=rng.dirichlet(np.full(sites, 3.0)))
    site[:sites] = np.arange(sites)
    # Each site recruits its own stretch of the lifespan.
    centre = rng.permutation(np.linspace(0.12, 0.85, sites)) if sites > 1 else np.array([0.5])
    age = np.round(5 + 85 * rng.beta(7 * centre[site], 7 * (1 - centre[site])), 1)
    male, head = rng.integers(2, size=n), rng.standard_normal(n)
    patient, shared = np.arange(n) >= people, rng.standard_normal(n)
    columns = {
        "id": [f"synthetic-{k:05d}" for k in range(n)],
        "age": age,
        "sex": np.where(male, "M", "F"),
        "site": [f"site{k:02d}" for k in site],
        "icv": np.round(1.42e6 + 1.7e5 * male + 1.2e5 * head),
    }
    if patients:
        columns["diagnosis"] = np.where(patient, "patient", "control")
    for name in names:
        structure = name.partition("-")[2]
        growth = -rng.uniform(1, 3) * np.exp(-(age - 5) / 6)
        ageing = -rng.uniform(0.03, 0.08) * (age - 40) * expit((age - rng.uniform(45, 65)) / 9)
        mean = growth + ageing * (1 + 0.15 * male) + 0.6 * head + 0.9 * male
        mean += rng.normal(0, 0.4, sites)[site]
        spread = np.exp(rng.uniform(0, 0.005) * (age - 40))
        z = 0.5 * shared + np.sqrt(0.75) * rng.standard_normal(n)
        z -= ATROPHY * patient * (structure in ATROPHIED)
        noise = np.sinh((np.arcsinh(z) + rng.normal(0, 0.1)) / rng.uniform(0.85, 1.05))
        typical = (TYPICAL_VOLUMES | NUCLEI).get(structure, 1000)
        columns[name] = np.round(typical * (1 + 0.07 * (mean + spread * noise)), 1)
    if patients:
        severity = np.round(20 - 4 * shared + 4 * rng.standard_normal(n))
        columns["symptom_score"] = np.where(patient, severity, np.nan)
    return pd.DataFrame(columns)
