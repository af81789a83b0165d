from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    Cores,
    Data,
    Images,
    Measures,
    NewSites,
    NoGuards,
    Output,
    Reading,
    images_of,
    keep_apart,
    split,
)
from centile.errors import InputError, listing
from centile.notes import log

USUAL_THRESHOLD = 2.5


def score(
    model: Path,
    data: Data,
    /,
    *,
    output: Output,
    measures: Measures = None,
    images: Images = None,
    threshold: float = USUAL_THRESHOLD,
    wide: bool = False,
    new_sites: NewSites = None,
    no_guards: NoGuards = False,
    workers: Cores = None,
    reading: Reading = AS_USUAL,
) -> None:
    """Give each person's z, centile and interval for each measure.

    Args:
        model: A file from `centile fit`.
        output: The table of scores to write; with images, a folder for maps.
        threshold: The centile for p_below. Its mirror image is used for p_above.
        wide: Write one row for each person, with a column of z for each measure.
    """
    keep_apart([output, output / "scores.csv"], [model, *data])
    loaded = centile.load(model)
    images = images_of(loaded, images)
    if images and (measures or wide or threshold != USUAL_THRESHOLD):
        raise InputError("Maps hold every voxel's z, so take no --measures, --wide or --threshold.")
    of_table = {"measures": split(measures), "threshold": threshold, "wide": wide}
    scores = loaded.score(
        reading.with_images(data, images),
        new_sites=new_sites,
        guards=not no_guards,
        workers=workers,
        progress=True,
        **({"images": images, "output": output} if images else of_table),
        **reading.roles(),
    )
    if not images:
        centile.write(scores, output)
    counts = {"people": len(scores)} if wide else scores["status"].value_counts()
    log.info(f"Wrote {output}: {listing((f'{n:,} {name}' for name, n in counts.items()), 20)}.")
