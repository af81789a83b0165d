"""What all figures share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAIN_COLOUR = "#1b5e8c"
# Safe for colour-blind readers. Markers go with them, so that colour is never the only cue.
COLOURS = ("#666666", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#0072b2")
MARKERS = "o^sDvPX*"
SEX_WORDS = {"F": "Female", "M": "Male", "all": "Everyone"}


def new_figure(width: float, height: float) -> "Figure":
    # A bare Figure leaves pyplot's global state alone.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=150, layout="constrained")


def as_text(text: object) -> str:
    """Matplotlib would read a user's dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def sex_title(sex: object) -> str:
    return as_text(SEX_WORDS.get(str(sex), f"Sex {sex}"))
