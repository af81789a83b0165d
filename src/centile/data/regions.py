"""One vocabulary for region names: each column's structure, side, kind and atlas."""

import re
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from centile.data import atlases


class Region(NamedTuple):
    structure: str
    side: str | None
    """left or right."""
    kind: str | None
    """volume, thickness or area; None for a cortical region whose name does not say."""
    atlas: str


def _compact(name: str) -> str:
    """G&S, G_and_S and R's G.S all become gs."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<![a-z])and(?![a-z])", "", name.casefold()))


def _entries(words: str, atlas: str, kind: str | None) -> dict[str, Region]:
    return {
        _compact(spelling): Region(word.split("/")[0], None, kind, atlas)
        for word in words.split()
        for spelling in word.split("/")
    }


_STRUCTURES = {
    **_entries(atlases.DK, "DK", None),
    **_entries(atlases.DESTRIEUX, "Destrieux", None),
    **_entries(atlases.ASEG, "aseg", "volume"),
    **_entries(atlases.WHOLE_BRAIN, "global", "volume"),
    **_entries("MeanThickness/Thickness", "global", "thickness"),
    **_entries("WhiteSurfArea/SurfArea", "global", "area"),
    **_entries(atlases.SUBREGIONS, "subregions", "volume"),
    **_entries(atlases.BRAINSTEM, "brainstem", "volume"),
    **_entries(atlases.THOMAS, "THOMAS", "volume"),
}
_SIDES = {"left": "left", "right": "right", "lh": "left", "rh": "right", "l": "left", "r": "right"}
_KINDS = {
    **dict.fromkeys(["thickness", "thickavg", "thick"], "thickness"),
    **dict.fromkeys(["area", "surfavg", "surfarea"], "area"),
    "gmvol": "volume",
    **dict.fromkeys(["volume", "grayvol", "vol", "mm3", "volumemm3"], "volume"),
}
OTHER_BOUNDARIES = ("DKT", "pial")
"""Tags for regions that have DK's names but not its boundaries or its surface."""

_TAG = re.compile(f"({'|'.join(OTHER_BOUNDARIES)})(atlas)?".lower())
_ENDING = re.compile(rf"(_({'|'.join(_KINDS)}))?(\.\d)?$", re.IGNORECASE)
_LOOKS_LIKE = re.compile(
    r"^(left|right|lh|rh|l|r|ctx|wm|cbm)[\W_]|[\W_](left|right|lh|rh|" + "|".join(_KINDS) + ")$"
)
_NUMBERED = re.compile(r"\d{3}$")
"""As a wide table's many vertices and voxels are, and no region is."""
_FLUID = re.compile(r"(?<!not)vent(?!ral)|csf|fluid|plexus|fissure", re.IGNORECASE)
_LESION = re.compile("hypoint|hyperint|wmh|lesion|5th|vessel", re.IGNORECASE)
ICV = Region("ICV", None, "volume", "global")
STIV = Region("sTIV", None, "volume", "global")
"""FreeSurfer 8's second head size, which is segmented where eTIV is estimated."""
ASEG_CSF = Region("CSF", None, "volume", "aseg")
ALL_CSF = Region("csf", None, "volume", "SynthSeg")
"""All the fluid around the brain. The CSF of aseg is a pocket of about 1 ml."""
SAYS_DK = re.compile(r"[\W_]DK(?![A-Za-z])")
# Names that do not say which of two things they are.
_STAND_INS = dict.fromkeys(["icv", "tiv", "totalintracranial", "intracranial"], STIV) | {
    "csf": ASEG_CSF
}


@lru_cache(maxsize=4096)
def region(name: str) -> Region | None:
    """Say which brain region a column's name stands for.

    Args:
        name: Give a column's header, as FreeSurfer, ENIGMA or another tool spells it.

    Returns:
        A named tuple of its `structure`, `side`, `kind` and `atlas`, or None if centile does not
        know the name.

    Example:
        >>> centile.region("L_insula_thickavg")
        Region(structure='insula', side='left', kind='thickness', atlas='DK')
    """
    if name == ALL_CSF.structure:
        return ALL_CSF
    if _NUMBERED.search(name):
        return None
    # pandas marks a repeated header with .1.
    text = _compact(SAYS_DK.sub("", re.sub(r"\.\d$", "", name)))
    tag = _TAG.search(text)
    segmented = text.startswith("ctx")
    text = _TAG.sub("", text).removeprefix("ctx")
    for ending in ["", *(ending for ending in _KINDS if text.endswith(ending))]:
        rest = text.removesuffix(ending)
        starts, ends = ([s for s in _SIDES if test(s)] for test in (rest.startswith, rest.endswith))
        for before, after in [("", ""), *product(starts, [""]), *product([""], ends)]:
            found = _STRUCTURES.get(rest.removeprefix(before).removesuffix(after))
            side, kind = _SIDES.get(before or after), _KINDS.get(ending)
            if found is None or (found.kind and kind not in (None, found.kind)):
                continue
            # Two letters are a nucleus only with a side, and one that is set off from them.
            short = len(found.structure) <= 3 and found.atlas == "subregions"
            if short and not (side and _LOOKS_LIKE.search(name.casefold())):
                continue
            if tag and found.atlas != "DK":
                return None
            atlas = next(t for t in OTHER_BOUNDARIES if t.lower() == tag[1]) if tag else found.atlas
            kind = kind or found.kind or ("volume" if segmented else None)
            return Region(found.structure, side, kind, atlas)
    return None


def stand_in(name: str) -> Region | None:
    """What else a name that is asked for can mean, where a table has nothing of its own region."""
    return _STAND_INS.get(_compact(name))


def is_head_size(name: str) -> bool:
    return region(name) in (ICV, STIV)


def is_brain_measure(name: str) -> bool:
    """A known region other than head size, or a name with a side or a kind in it."""
    known = region(name)
    return known not in (ICV, STIV) and bool(known or _LOOKS_LIKE.search(name.casefold()))


def is_global(name: str) -> bool:
    """A known measure of the whole brain or a hemisphere, such as head size or mean thickness."""
    return (known := region(name)) is not None and known.atlas == "global"


def is_paired(name: str) -> bool:
    """A region of which each hemisphere has one, named without a side."""
    known = region(name)
    if known is None or known.side or known.atlas not in ("DK", "aseg"):
        return False
    return known.structure not in atlases.MIDLINE


def is_lesion(name: str) -> bool:
    """Something that a healthy brain may lack altogether."""
    return bool(_LESION.search(name))


def swells(name: str) -> bool:
    """Fluid and lesions, which grow as tissue is lost."""
    return bool(_FLUID.search(name)) or is_lesion(name)


def is_anatomy(name: str) -> bool:
    """A region that every brain has."""
    return region(name) is not None and not is_lesion(name)


def tagged(name: str, parcellation: str) -> str:
    """Mark a name like lh_cuneus_area if its file is of DKT or of the pial surface."""
    known = region(name)
    tags = [tag for tag in OTHER_BOUNDARIES if tag.lower() in parcellation.lower()]
    if not tags or known is None or known.atlas != "DK":
        return name
    return _ENDING.sub(rf"_{tags[0]}\g<0>", name, count=1)
