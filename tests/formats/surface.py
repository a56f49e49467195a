"""What a program can rely on. `python -m tests.formats.surface` prints it, for a release."""

import argparse
import contextlib
import importlib
import inspect
import json
import runpy
from pathlib import Path
from unittest import mock

PACKAGES = ("tcic_jax", "sfa_jax", "caption_core", "input_pipeline")
COMMANDS = (
    *(f"{package}.main" for package in PACKAGES[:2]),
    *(f"caption_core.{name}" for name in ("score", "dependencies")),
    *(f"input_pipeline.{name}" for name in ("prepare", "extract", "inspect", "train_relations")),
)


def surface():
    """By name: what it accepts (arguments, members, flags or keys), and which must be given."""
    found = {"recipes": _entry(path.stem for path in Path("configs").glob("*.py"))}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            found |= _of_object(f"{package.__name__}.{name}", getattr(package, name))
        if hasattr(package, "FAMILY"):
            found[f"{package.__name__} config"] = _entry(_keys(package.get_config().to_dict()))
    for command in COMMANDS:
        found |= _of_parser(command, _parser_of(command))
    return found


def _entry(accepts, requires=()):
    return {"accepts": sorted(accepts), "requires": sorted(requires)}


def _keys(config, prefix=""):
    """With their defaults, which an older run takes for any key that it lacks."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value!r}"


def _of_object(name, value):
    if not inspect.isclass(value):
        return {name: _of_function(value) if callable(value) else _entry(())}
    ours = [base for base in value.__mro__ if base.__module__.startswith(PACKAGES)]
    members = {member for base in ours for member in vars(base) if not member.startswith("_")}
    found = {f"{name} members": _entry(members | set(getattr(value, "__dataclass_fields__", ())))}
    for method in {*members, "__init__", "__new__", "__call__"}:
        if any(method in vars(base) for base in ours) and callable(getattr(value, method)):
            found[f"{name}.{method}"] = _of_function(getattr(value, method))
    return found


def _of_function(function):
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    places = [f"{p.name} at {n}" for n, p in enumerate(named) if p.kind != p.KEYWORD_ONLY]
    return _entry([p.name for p in named] + places, [p.name for p in named if p.default is p.empty])


def _parser_of(command):
    stop = mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True)
    with stop as parse, contextlib.suppress(SystemExit):
        parse.side_effect = SystemExit
        source = importlib.util.find_spec(command).origin
        runpy.run_path(source, run_name="__main__")
    return parse.call_args.args[0]


def _of_parser(name, parser):
    found, accepts, requires = {}, [], []
    for action in parser._actions:
        flags = action.option_strings or [action.dest]
        accepts += flags + [f"{flags[0]} {choice}" for choice in action.choices or ()]
        requires += flags[:1] * action.required
        if isinstance(action, argparse._SubParsersAction):
            for verb, its_parser in action.choices.items():
                found |= _of_parser(f"{name} {verb}", its_parser)
    return found | {name: _entry(accepts, requires)}


def breaks(released, current):
    """A line for each way in which a program written for `released` could fail."""
    for name, then in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        now = current[name]
        yield from (f"{name} lost {x}" for x in then["accepts"] if x not in now["accepts"])
        yield from (f"{name} now needs {x}" for x in now["requires"] if x not in then["requires"])


if __name__ == "__main__":
    lines = (
        f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(surface().items())
    )
    print("{\n" + ",\n".join(lines) + "\n}")
