"""Pools the runs that differ only in seed, names them, and finds the settings that differ."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from caption_core.comparison.runs import Run
from input_pipeline.errors import log

Rows = Mapping[str, Sequence[Run]]  # by label, a run for each seed


def pool(runs: Sequence[Run]) -> Rows:
    """Rows in the order of their first runs, with labels such as "wide/seed{0,1}"."""
    alike: dict[str, list[Run]] = {}
    for run in runs:
        alike.setdefault(json.dumps(run.identity, sort_keys=True), []).append(run)
    groups = []
    for group in alike.values():
        if len({run.seed for run in group}) == len(group):
            groups.append(group)
        else:  # copies, or trained with other code: as seeds they would give false intervals
            log.warning(
                f"warning: {', '.join(str(run.folder) for run in group)} have the same settings "
                "and repeat a seed, so they are not pooled."
            )
            groups += [[run] for run in group]
    groups.sort(key=lambda group: runs.index(group[0]))
    start = _shared_start([str(run.folder) for run in runs]).rfind(os.sep) + 1
    return {_braced([str(run.folder)[start:] for run in group]): group for group in groups}


def differing_settings(rows: Rows) -> dict[str, dict[str, Any]]:
    """By label, the row's values of the keys on which the rows disagree.

    A row has no say on a key that has no effect in its runs, or that belongs to an unrelated
    family. So the keys that a family adds to TCIC's are shown beside TCIC, but not all of SFA's.
    """
    runs = [seeds[0] for seeds in rows.values()]

    def differs(key: str) -> bool:
        owners = [run for run in runs if key in run.identity]
        concerned = [
            run
            for run in runs
            if key not in run.idle_keys and any(_is_related(run, owner) for owner in owners)
        ]
        values = [run.identity.get(key, ...) for run in concerned]
        return any(value != values[0] for value in values)

    keys = sorted(filter(differs, {key for run in runs for key in run.identity}))
    return {
        label: {key: _shared_value(seeds, key) for key in keys if key in seeds[0].identity}
        for label, seeds in rows.items()
    }


def _is_related(run: Run, other: Run) -> bool:
    """Whether `other` is of the same family, or of one that only adds keys to it."""
    return run.family == other.family or run.settings.keys() < other.settings.keys()


def _shared_value(seeds: Sequence[Run], key: str) -> Any:
    """Seeds agree on all but paths."""
    values = [run.settings[key] for run in seeds]
    if key == "data.path":
        return f"{PurePath(values[0]).name} ({seeds[0].fingerprint[:8]})".lstrip()
    return _braced(list(dict.fromkeys(values))) if key == "init_from" else values[0]


def _braced(names: Sequence[str]) -> str:
    """As a shell would write them."""
    if len(names) == 1:
        return names[0]
    head = _shared_start(names)
    tails = [name.removeprefix(head) for name in names]
    foot = _shared_start([tail[::-1] for tail in tails])[::-1]
    return f"{head}{{{','.join(tail.removesuffix(foot) for tail in tails)}}}{foot}"


def _shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071, as characters are meant
