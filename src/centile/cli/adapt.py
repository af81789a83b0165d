from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    Cores,
    Data,
    Images,
    NoGuards,
    Output,
    Reading,
    Where,
    images_of,
    keep_apart,
)
from centile.notes import log


def adapt(
    model: Path,
    controls: Data,
    /,
    *,
    output: Output,
    where: Where = None,
    images: Images = None,
    cv_scores: Path | None = None,
    sites: Path | None = None,
    note: str | None = None,
    no_guards: NoGuards = False,
    workers: Cores = None,
    reading: Reading = AS_USUAL,
) -> None:
    """Teach a model new sites, from a few healthy people at each.

    Args:
        model: A file from `centile fit` or `centile import`.
        output: The new model file to write.
        cv_scores: A table to write of each control's scores when left out of the adapting.
        sites: A table to write of each site's shift and scale, and what they cannot mend. With
            images, this and cv_scores are folders of maps, and it is MODEL-maps by default.
        note: Your own words about the model, which `centile info` shows.
    """
    keep_apart([output, cv_scores, sites], [model, *controls])
    loaded = centile.load(model)
    images = images_of(loaded, images)
    maps = sites or output.with_name(f"{output.stem}-maps")
    adapted = loaded.adapt(
        reading.with_images(controls, images),
        where=where,
        cv_scores=cv_scores,
        note=note,
        guards=not no_guards,
        workers=workers,
        **({"images": images, "output": output, "maps": maps, "progress": True} if images else {}),
        **reading.roles(),
    )
    adapted.save(output)
    if sites and not images:
        centile.write(adapted.sites, sites)
    log.info(f"Wrote {output}")
