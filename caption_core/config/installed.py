"""Families that installed packages declare, under the entry point group "caption_core.families"."""

from importlib.metadata import EntryPoint, entry_points

_GROUP = "caption_core.families"


def family_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def entry_point_of(family: str) -> EntryPoint | None:
    return next(iter(entry_points(group=_GROUP, name=family)), None)


def program_of(family: str, recorded: str = "") -> str:
    """For messages: the command of the family with this name, as far as it is known."""
    if entry := entry_point_of(family):
        return f"python -m {entry.module}.main"
    return recorded or f"the program that defines {family}"
