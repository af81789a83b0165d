"""Look up a column by its name, in whatever spelling."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from functools import cached_property

from centile.data.regions import region
from centile.data.roles import plain
from centile.errors import InputError, listing


def meaning(name: str) -> Hashable:
    """What all spellings of a name share."""
    return region(name) or plain(name) or name


class Headers:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = set(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._exact

    @cached_property
    def by_meaning(self) -> dict[Hashable, list[str]]:
        groups = defaultdict(list)
        for name in dict.fromkeys(self.names):
            groups[meaning(name)].append(name)
        return dict(groups)

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        return self.choose(name, self.by_meaning.get(meaning(name), []))

    def choose(self, name: str, spellings: list[str]) -> str | None:
        closest = [other for other in spellings if plain(other) == plain(name)] or spellings
        if len(closest) > 1:
            raise InputError(f"'{name}' could be any of {listing(closest)}. Keep or name just one.")
        return closest[0] if closest else None

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            close = get_close_matches(name, self.names[:5000], n=3)
            hint = f"Did you mean {listing(close)}?" if close else f"It has {listing(self.names)}."
            raise InputError(f"The table has no column '{name}' ({purpose}). {hint}")
        return found
