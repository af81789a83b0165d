"""Whose norms these are, and on what terms. It stays with a model that is adapted or saved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Credit:
    name: str
    about: str
    """Whom the norms describe, in a sentence or two for someone who reads one patient's page."""
    software: str
    """What measured the reference."""
    licence: str
    citations: tuple[str, ...]
    instead: str = ""
    """What to use for people whom they do not cover."""

    def lines(self) -> list[str]:
        return [
            f"The norms '{self.name}'. {self.about}",
            f"Measured with: {self.software}",
            f"Licence: {self.licence}",
            "Please cite:",
            *(f"  {citation}" for citation in self.citations),
        ]
