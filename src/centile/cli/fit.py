from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    DEFAULT_MODEL,
    NOTHING,
    Cores,
    Data,
    Images,
    Measures,
    MethodName,
    Modelling,
    Output,
    Preparing,
    Reading,
    Recipe,
    Where,
    keep_apart,
    split,
)
from centile.errors import InputError
from centile.notes import log


def fit(
    data: Data,
    /,
    *,
    output: Output,
    measures: Measures = None,
    where: Where = None,
    method: MethodName = None,
    recipe: Recipe = None,
    note: str = "",
    images: Images = None,
    mask: Path | None = None,
    maps: Path | None = None,
    cv_scores: Path | None = None,
    left_out: Path | None = None,
    workers: Cores = None,
    modelling: Modelling = DEFAULT_MODEL,
    preparing: Preparing = NOTHING,
    reading: Reading = AS_USUAL,
) -> None:
    """Fit centile curves to a table of healthy people.

    Args:
        output: The model file to write.
        note: Your own words about the model, which `centile info` shows.
        mask: An image that is not zero at the voxels to fit.
        maps: A folder for maps of each voxel's status, centre and spread. By default MODEL-maps.
        cv_scores: A table (with images, a folder) to write of the reference's own scores, each
            from a fit without them.
        left_out: A table to write, with every cell that the fit left out.
    """
    keep_apart([output, left_out, cv_scores], [*data, mask])
    if images and left_out:
        raise InputError("Images take no --left-out. The map n counts each voxel's people.")
    model = centile.fit(
        reading.with_images(data, images),
        measures=split(measures),
        where=where,
        method=method,
        recipe=recipe,
        note=note,
        images=images,
        mask=mask,
        output=output if images else None,
        cv_scores=cv_scores,
        workers=workers,
        progress=True,
        **modelling.options(),
        **preparing.options(),
        **reading.roles(),
    )
    if images:
        status, *_ = model.write_maps(maps or output.with_name(f"{output.stem}-maps"), workers)
        log.info(f"Wrote {output}, and maps in {status.parent}")
        return
    fitted = sum(int(part.fitted.usable.sum()) for part in model.parts)
    if not fitted:
        raise InputError("No measure could be fitted, for the reasons above.")
    model.save(output)
    if left_out:
        centile.write(model.left_out, left_out)
    elif len(model.left_out) > 6:
        log.info("To list all that was left out, add --left-out FILE.")
    log.info(
        f"Wrote {output}: {fitted:,} of {len(model.measures):,} measures fitted, "
        f"on {model.people:,} people."
    )
