"""After `pip install --no-deps`, install what tcic-jax needs and keep the big libraries here.

For machines that come with their own, such as Colab's. A plain `pip install` might move JAX away
from its accelerator's plugin, or replace NumPy under a notebook that has imported it.
"""

# Nothing else of the project is imported: its dependencies are not there yet.
import argparse
import csv
import importlib.metadata
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_PROJECT = "tcic-jax"
_COMMAND = "python -m caption_core.dependencies"
# Kept if they are new enough. A notebook may have NumPy loaded where this process cannot see it,
# and the others are built for the machine's accelerator.
_KEPT = ("jax", "numpy", "torch")
_JAX_EXTRA_OF_PLUGIN = {
    "jax-cuda12-plugin": "cuda12",
    "jax-cuda13-plugin": "cuda13",
    "libtpu": "tpu",
}


class InstallError(Exception):
    """The message says why, and what to do."""


def install(photos: bool = False) -> None:
    """Install what is missing, and replace no package that this process has imported.

    Call it from a notebook, which then needs no restart. `photos` adds PyTorch, for other encoders.
    """
    # Where a package is on the path twice, the first is the one that is imported.
    on_path = reversed(list(importlib.metadata.distributions()))
    found = {str(canonicalize_name(name)): d for d in on_path if (name := d.name)}
    if _PROJECT not in found:
        raise InstallError(f"{_PROJECT} is not installed. Run pip install --no-deps on it first.")
    installed = {name: distribution.version for name, distribution in found.items()}
    wanted = to_install(found[_PROJECT].requires or (), ["photos"] * photos, installed)
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "imported.txt")
        pins.write_text("".join(f"{name}=={installed[name]}\n" for name in _imported(found)))
        # A notebook does not show what a child process prints.
        pip = subprocess.run(
            [sys.executable, "-m", "pip", "install", "--constraint", str(pins), *wanted],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    importlib.invalidate_caches()
    if pip.returncode:
        lines = [line for line in pip.stdout.splitlines() if "already satisfied" not in line]
        if "(constraint)" in pip.stdout:
            lines.append(
                "A package that is already imported, marked (constraint) above, would have to be "
                f"replaced. Run `!{_COMMAND}{' --photos' * photos}` in a cell, restart the "
                "session, and run all cells again."
            )
        raise InstallError("\n".join(["pip failed:", *lines]))


def to_install(
    declared: Iterable[str], extras: Collection[str], installed: Mapping[str, str]
) -> list[str]:
    """pip's arguments. What is kept is pinned, so that pip picks other packages to fit it."""
    wanted = []
    for requirement in map(Requirement, declared):
        marker, requirement.marker = requirement.marker, None
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        name = requirement.name
        if name in _KEPT and name in installed:
            if requirement.specifier.contains(installed[name], prereleases=True):
                requirement.specifier &= f"=={installed[name]}"
            elif name == "jax":
                requirement.extras |= {e for p, e in _JAX_EXTRA_OF_PLUGIN.items() if p in installed}
        wanted.append(str(requirement))
    return wanted


def _imported(distributions: Mapping[str, importlib.metadata.Distribution]) -> list[str]:
    """Known by their files, since one name, such as `google`, may be shared by dozens."""
    loaded = {str(getattr(module, "__file__", "")) for module in list(sys.modules.values())}
    imported = []
    for name, distribution in distributions.items():
        # `Distribution.files` would look for each of them on the disk.
        record = csv.reader((distribution.read_text("RECORD") or "").splitlines())
        root = str(distribution.locate_file(""))
        if any(os.path.normpath(f"{root}/{row[0]}") in loaded for row in record if row):
            imported.append(name)
    return imported


def main() -> None:
    parser = argparse.ArgumentParser(_COMMAND, description=__doc__)
    parser.add_argument("--photos", action="store_true", help="also PyTorch, for other encoders")
    try:
        install(parser.parse_args().photos)
    except InstallError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
