"""One image as a flat array with its geometry, and a flat array written back as a map."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import nibabel as nib

from centile.arrays import Array
from centile.errors import InputError
from centile.io.files import whole_file

MAX_VOXELS = 50_000_000
AFFINE_TOLERANCE = 1e-3
"""In mm. Headers hold single precision."""
_STRUCTURE = "AnatomicalStructurePrimary"
_SIDES = {"CortexLeft": r"(^|[._])lh\.|hemi-L", "CortexRight": r"(^|[._])rh\.|hemi-R"}
_MESH = ("pointset", "triangle", "vector")
"""The intents of a GIFTI file's vertices, faces and normals."""
_CURV_MAGIC, _CURV_HEADER = b"\xff\xff\xff", 15


class Unreadable(Exception):
    """A file that is absent, damaged, or not one value for each voxel."""


@dataclass(frozen=True)
class Geometry:
    suffix: str
    """Of the maps that are written: .nii.gz, .mgz, .func.gii, .dscalar.nii or .pscalar.nii."""
    shape: tuple[int, ...]
    affine: tuple[float, ...] = ()
    space: int = 0
    """NIfTI's code for what the affine leads to, such as MNI space."""
    layout: str = ""
    """A surface's hemisphere, in GIFTI's words; or CIFTI's brain models, as XML."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def difference(self, other: Geometry) -> str | None:
        """How the other differs, in words."""
        if other.shape != self.shape:
            return "shape {}, not {}".format(*("x".join(map(str, g.shape)) for g in (other, self)))
        # A surface's vertices match by number. Its MGH file has the affine of the person's scan.
        if self.affine and other.affine and self.shape.count(1) < 2:
            if (gap := np.abs(np.subtract(self.affine, other.affine)).max()) > AFFINE_TOLERANCE:
                return f"another affine, by up to {gap:.3g}"
        elif self.layout and other.layout and self.layout != other.layout:
            return "another hemisphere, or other brain models"
        return None

    def write(self, values: Array, path: Path, voxels: Array | slice = slice(None)) -> Path:
        """`path` has no suffix yet. Voxels with no value are NaN."""
        data = np.full(self.shape, np.nan, dtype=np.float32)
        data.ravel()[voxels] = values
        image: Any
        if self.suffix.endswith(".gii"):
            meta = nib.gifti.GiftiMetaData({_STRUCTURE: self.layout} if self.layout else {})
            image = nib.gifti.GiftiImage(meta=meta, darrays=[nib.gifti.GiftiDataArray(data)])
        elif "scalar" in self.suffix:
            parser = nib.cifti2.parse_cifti2.Cifti2Parser()
            parser.parse(string=self.layout.encode())
            image = nib.Cifti2Image(data[None], parser.header)
            image.nifti_header.set_intent(
                "ConnDenseScalar" if "dscalar" in self.suffix else "ConnParcelScalr"
            )
        elif self.suffix == ".mgz":
            image = nib.MGHImage(data, np.reshape(self.affine, (4, 4)))
        else:
            image = nib.Nifti1Image(data, np.reshape(self.affine, (4, 4)))
            image.set_sform(image.affine, self.space or "aligned")
            image.header.set_xyzt_units("mm")
        with whole_file(path := path.with_name(path.name + self.suffix)) as temporary:
            image.to_filename(temporary)
        return path


def read_image(path: Path) -> tuple[Geometry, Array]:
    """The values are float32 where that loses nothing."""
    try:
        geometry, data = _opened(path)
        if geometry.size > MAX_VOXELS:
            raise InputError(
                f"{path} has {geometry.size:,} voxels, and the limit is {MAX_VOXELS:,}."
            )
        if math.prod(map(int, data.shape)) != geometry.size:
            raise Unreadable("has several volumes or maps, where one is needed")
        values = np.asarray(data).ravel().astype(float, casting="same_kind")
    except InputError, Unreadable:
        raise
    except FileNotFoundError:
        raise Unreadable("does not exist") from None
    # nibabel passes on the errors of gzip, XML and NumPy as they come.
    except Exception as error:
        raise Unreadable(
            f"is damaged, or is not an image ({str(error).splitlines()[0][:80]})"
        ) from None
    # An MGH file does not hold its hemisphere, nor need a GIFTI file.
    sides = [side for side, pattern in _SIDES.items() if re.search(pattern, path.name)]
    if len(sides) == 1 and not geometry.layout and geometry.size == max(geometry.shape):
        geometry = replace(geometry, layout=sides[0])
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return geometry, single if np.array_equal(single, values, equal_nan=True) else values


def _opened(path: Path) -> tuple[Geometry, Any]:
    with path.open("rb") as file:
        start = file.read(_CURV_HEADER)
    # FreeSurfer's lh.thickness and its like have no ending to know them by.
    if start.startswith(_CURV_MAGIC):
        if path.stat().st_size < _CURV_HEADER + 4 * int.from_bytes(start[3:7]):
            raise Unreadable("is cut short")
        data = nib.freesurfer.read_morph_data(path)
        return Geometry(".mgz", (len(data), 1, 1), tuple(np.eye(4).ravel().tolist())), data
    image: Any = nib.load(path, **({} if ".gii" in path.name.lower() else {"mmap": False}))
    if isinstance(image, nib.GiftiImage):
        intents = nib.nifti1.intent_codes.label
        maps = [array.data for array in image.darrays if intents[array.intent] not in _MESH]
        if not maps:
            raise Unreadable("holds a mesh, but no value for each vertex")
        sides = (part.meta.get(_STRUCTURE) for part in (image, *image.darrays))
        side = next(filter(None, sides), "")
        # MATLAB writes a map as a row or a column.
        return Geometry(".func.gii", (max(maps[0].shape),), layout=side), np.array(maps)
    if isinstance(image, nib.Cifti2Image):
        axis = image.header.get_axis(1)
        layout = nib.Cifti2Header.from_axes((nib.cifti2.ScalarAxis(["centile"]), axis)).to_xml()
        suffix = ".dscalar.nii" if isinstance(axis, nib.cifti2.BrainModelAxis) else ".pscalar.nii"
        return Geometry(suffix, (len(axis),), layout=layout.decode()), image.dataobj
    shape, affine = tuple(map(int, image.shape[:3])), tuple(image.affine.ravel().tolist())
    if isinstance(image, nib.MGHImage):
        return Geometry(".mgz", shape, affine), image.dataobj
    space = int(image.header["sform_code"]) if isinstance(image, nib.Nifti1Pair) else 0
    return Geometry(".nii.gz", shape, affine, space), image.dataobj
