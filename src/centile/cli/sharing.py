from pathlib import Path

import centile
from centile.cli.options import (
    Output,
    keep_apart,
    table_model,
)
from centile.errors import listing
from centile.notes import log


def import_(
    files: list[Path],
    /,
    *,
    output: Output,
    name: str | None = None,
    fs_version: str | None = None,
    note: str = "",
    age: str | None = None,
    age_unit: str | None = None,
    sex: str | None = None,
    sex_codes: str | None = None,
) -> None:
    """Turn published lifespan charts, or tables of L, M and S, into a model.

    Args:
        files: Your own copy of Bethlehem et al.'s FIT files, a folder of them, or LMS tables.
        output: The model file to write.
        name: The measure's column in your data, for a single file.
        fs_version: The FreeSurfer version, such as FS53, of data with no fs_version column.
        note: Your own words about the model, which `centile info` shows.
        age: An LMS table's age column.
        age_unit: Its unit: months, weeks or days, if not years.
        sex: Its sex column.
        sex_codes: What its codes mean, as in 1=M,2=F.
    """
    keep_apart([output], files)
    model = centile.import_model(
        *files,
        name=name,
        fs_version=fs_version,
        note=note,
        age=age,
        age_unit=age_unit,
        sex=sex,
        sex_codes=sex_codes,
    )
    model.save(output)
    log.info(f"Wrote {output}, with {listing(model.measures, 12)}.")


def combine(models: list[Path], /, *, output: Output) -> None:
    """Put models of different measures into one file.

    Args:
        models: The model files.
        output: The model file to write.
    """
    keep_apart([output], models)
    centile.combine(*models).save(output)
    log.info(f"Wrote {output}")


def sample(
    model: Path,
    /,
    *,
    output: Output,
    people: int = 1000,
    at: list[str] | None = None,
    seed: int = 0,
) -> None:
    """Draw a synthetic cohort from a model.

    Args:
        model: A model file.
        output: The table to write.
        people: How many to draw.
        at: Hold a covariate at COLUMN=VALUE, such as sex=F. Repeat it for more.
        seed: Sets the cohort.
    """
    keep_apart([output], [model])
    centile.write(table_model(model).sample(people, at=at, seed=seed), output)
    log.info(f"Wrote {output}")
