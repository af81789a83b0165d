"""Names for groups that a table only numbers."""

from collections.abc import Mapping

from centile.data.cells import Labels, label
from centile.errors import InputError, listing
from centile.options import GroupLabels, as_list


def with_group_names(groups: Labels, given: GroupLabels | None) -> Labels:
    """A group with no label keeps its name. A label for a group that is absent does no harm."""
    if not given:
        return groups
    if isinstance(given, Mapping):
        pairs = [(str(code), str(name)) for code, name in given.items()]
    else:
        pairs = [item.partition("=")[::2] for text in as_list(given) for item in text.split(",")]
    wanted = {label(code).casefold(): name.strip() for code, name in pairs}
    if not all(wanted.values()):
        raise InputError("Write --labels as VALUE=NAME, as in 1=Control,2=Autism.")
    if not wanted.keys() & {name.casefold() for name in groups.names}:
        raise InputError(f"--labels names none of the groups, which are {listing(groups.names)}.")
    names = [wanted.get(name.casefold(), name) for name in groups.names]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"--labels gives two groups the same name: {listing(names, 12)}.")
    return Labels(groups.codes, names)


def in_a_sentence(group: str) -> str:
    return f"group {group}" if group.lstrip("-").replace(".", "", 1).isdecimal() else group
