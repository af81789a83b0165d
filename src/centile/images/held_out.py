"""Maps of controls, each from a model that was made without them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.output import write
from centile.data.roles import DIAGNOSIS
from centile.data.selection import EVERY_VALUE
from centile.data.table import Table
from centile.evaluation.folds import assign_folds
from centile.evaluation.held_out import knows_spread_of_sites
from centile.evaluation.sample import Sample
from centile.images.file import read_block, read_layout
from centile.images.scoring import INDEX, map_names, score_images
from centile.images.sources import scratch
from centile.model.options import Options
from centile.model.people import Declared
from centile.notes import quietly
from centile.parallel import Workers

FOLDS = 5


def write_held_out(
    table: Table,
    paths: Sequence[Path | None],
    rows: Array,
    make: Callable[[Array, Path], None],
    declared: Declared,
    folder: Path,
    workers: Workers,
) -> None:
    """`make` writes the model of some of the table's rows."""
    everyone = dict.fromkeys(table.usual_columns(DIAGNOSIS), EVERY_VALUE)
    options = Options(where=everyone, age_unit=declared.age_unit, **declared.roles)  # type: ignore[arg-type]
    sample, folder, tables = Sample(table.take(rows), options), folder.absolute(), []
    count = min(FOLDS, int(sample.people.max()) + 1)
    fold, table.id_column = assign_folds(sample, count, seed=0), sample.table.id_column
    names = np.array(map_names(table))
    for k in range(count):
        own = rows[fold == k]
        with scratch(folder) as work, quietly():
            make(rows[fold != k], model := work / "fold.centile")
            layout = read_layout(model)
            assert layout is not None
            spread = knows_spread_of_sites([read_block(model, layout, 0)])
            held = replace(declared, guards=False, new_sites="population" if spread else None)
            chosen = [paths[j] for j in own]
            index = score_images(
                model, layout, table.take(own), chosen, held, names[own].tolist(), folder, workers
            )
        tables.append(index.assign(row=own, id=table.ids(own), held_out=True))
    write(pd.concat(tables).sort_values("row"), folder / INDEX)
