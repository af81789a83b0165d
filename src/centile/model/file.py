"""The model file: a zip of `model.json` and NumPy arrays. See docs/model-file.md."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.lib import format as npy

from centile.arrays import Array, PerMeasure
from centile.data.output import PathLike, whole_file
from centile.data.reference import Coding
from centile.errors import InputError
from centile.families import FAMILIES
from centile.methods.fitted import Fits, Fitted
from centile.model.contents import Contents
from centile.model.status import CODES
from centile.solver.design import Design
from centile.terms.shapes import SHAPES
from centile.terms.structure import MOST_COEFFICIENTS, Predictor, Structure
from centile.terms.term import Term
from centile.terms.variables import Factor, Numeric, Variable
from centile.version import __version__

FORMAT = "centile-model"
FORMAT_VERSION = 1
LARGEST_HEADER = 2**27
LARGEST_MODEL = 2**34


def write_model(contents: Contents, path: PathLike) -> None:
    fitted, structure = contents.fitted, contents.fitted.structure
    kinds = {shape: name for name, shape in SHAPES.items()}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "software_version": __version__,
        "method": contents.method,
        "family": fitted.family.name,
        "predictive": fitted.predictive,
        "people": contents.people,
        "headers": dict(contents.headers),
        "sex_codes": dict(contents.coding.sex_codes),
        "age_unit": contents.coding.age_unit,
        "variables": {name: asdict(variable) for name, variable in structure.variables.items()},
        "group": structure.group,
        "grouped": structure.grouped,
        "predictors": [
            [{"kind": kinds[type(term.shape)], **asdict(term)} for term in predictor.terms]
            for predictor in structure.predictors
        ],
        "terms": contents.terms,
        "measures": contents.measures,
    }
    arrays = {f"transform.{k}": p.transform for k, p in enumerate(structure.predictors)}
    arrays |= dict(_named_arrays(fitted.fits))
    # ZipInfo's fixed date makes the same model the same bytes.
    with whole_file(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.ascontiguousarray(array), (1, 0), allow_pickle=False)


def _named_arrays(record: PerMeasure, prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, part in vars(record).items():
        if isinstance(part, PerMeasure):
            yield from _named_arrays(part, f"{prefix}{name}.")
        else:
            yield prefix + name, part


def read_model(path: PathLike) -> Contents:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > LARGEST_MODEL or archive.getinfo("model.json").file_size > LARGEST_HEADER:
                raise InputError(
                    f"{path} is too large; a model's limit is {LARGEST_MODEL >> 30} GB."
                )
            header = json.loads(archive.read("model.json"))
            if header["format"] != FORMAT:
                raise ValueError("another format")
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format_version']}, and this centile reads "
                    f"up to {FORMAT_VERSION}. Upgrade centile."
                )
            return _contents(header, archive)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        *(ValueError, LookupError, TypeError, AttributeError, AssertionError),
    ) as error:
        raise InputError(f"{path} is not a centile model, or is damaged ({error}).") from None


def _contents(header: dict[str, Any], archive: zipfile.ZipFile) -> Contents:
    variables: dict[str, Variable] = {
        name: Factor(tuple(map(str, state["levels"])), int(state["typical"]))
        if "levels" in state
        else Numeric(**{key: float(value) for key, value in state.items()})
        for name, state in header["variables"].items()
    }
    predictors = tuple(
        Predictor(tuple(map(_term, terms)), _array(archive, f"transform.{k}").astype(float))
        for k, terms in enumerate(header["predictors"])
    )
    structure = Structure(variables, predictors, header["group"], tuple(header["grouped"]))
    family, measures = FAMILIES[header["family"]], tuple(map(str, header["measures"]))
    fits = _filled(Fits.blank(structure, 0), archive, len(measures))
    contents = Contents(
        str(header["method"]),
        measures,
        int(header["people"]),
        {name: str(header["headers"][name]) for name in (*variables, *header["headers"])},
        Coding(
            {str(code): str(sex) for code, sex in header["sex_codes"].items()}, header["age_unit"]
        ),
        tuple(tuple(map(str, terms)) for terms in header["terms"]),
        Fitted(family, structure, bool(header["predictive"]), fits),
    )
    _check(contents)
    return contents


def _term(state: dict[str, Any]) -> Term:
    shape: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in state["shape"].items()
    }
    if any(isinstance(size, int) and size > MOST_COEFFICIENTS for size in shape.values()):
        raise ValueError("a term is too large")
    return Term(
        SHAPES[state["kind"]](**shape),
        state["column"],
        state["by"],
        state["log_shift"],
        state["pooled"],
    )


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{name} has the wrong size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _filled(blank: Any, archive: zipfile.ZipFile, measures: int, prefix: str = "") -> Any:
    """The record `blank`, with each array replaced by the file's if it is of the same kind."""
    if isinstance(blank, PerMeasure):
        parts = vars(blank).items()
        return replace(
            blank, **{n: _filled(p, archive, measures, f"{prefix}{n}.") for n, p in parts}
        )
    array = _array(archive, prefix[:-1])
    if array.shape != (measures, *blank.shape[1:]) or array.dtype.kind != blank.dtype.kind:
        raise ValueError(f"{prefix[:-1]} does not match the model")
    return array


def _check(contents: Contents) -> None:
    """Evaluate the terms once, so that a file whose parts disagree fails here and not later."""
    fitted, structure = contents.fitted, contents.fitted.structure
    typical = {name: np.array([v.typical]) for name, v in contents.variables.items()}
    Design(structure, typical, with_products=False)
    widths = [p.basis(typical, structure.variables).width for p in structure.predictors]
    if (
        widths != [len(predictor.transform) for predictor in structure.predictors]
        or len(widths) != len(fitted.family.links)
        or not contents.age.low <= contents.age.high
        or not set(fitted.fits.status) <= CODES.keys()
        or not all(np.isfinite(array).all() for _, array in _named_arrays(fitted.fits.estimates))
    ):
        raise ValueError("its parts do not agree")
