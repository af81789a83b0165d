"""What reading learnt that a DataFrame cannot show.

It travels in the frame's `attrs` as one JSON string, which pandas copies cheaply and can save.
"""

import json
from dataclasses import asdict, dataclass, field

import pandas as pd


@dataclass
class Origin:
    conflicts: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """Ambiguous columns, which are an error only for a job that uses them. Each has its message,
    and the IDs whose cells were blanked; none if the whole column is in doubt."""
    about_people: list[str] = field(default_factory=list)
    """Columns from files of demographics, which are not measures by default."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Origin":
        return cls(**json.loads(frame.attrs.get("centile", "{}")))

    def attached_to(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs = {"centile": json.dumps(asdict(self))} if self != Origin() else {}
        return frame
