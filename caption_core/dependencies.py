"""After `pip install --no-deps`, install what tcic-jax needs and keep the JAX and TensorFlow here.

For machines that come with their own, such as Colab's. A plain `pip install` would write
tensorflow-cpu over their tensorflow, and might move JAX away from its accelerator's plugin.
"""

# Nothing else of the project is imported: its dependencies are not there yet.
import argparse
import importlib.metadata
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_PROJECT = "tcic-jax"
_TENSORFLOWS = ("tensorflow", "tensorflow-cpu")  # one set of files, under two names
_JAX_EXTRA_OF_PLUGIN = {
    "jax-cuda12-plugin": "cuda12",
    "jax-cuda13-plugin": "cuda13",
    "libtpu": "tpu",
}


def to_install(
    declared: Iterable[str], extras: Collection[str], installed: Mapping[str, str]
) -> list[str]:
    """pip's arguments. What is kept is pinned, so that pip picks other packages to fit it."""
    wanted = []
    for requirement in map(Requirement, declared):
        marker, requirement.marker = requirement.marker, None
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        present = [name for name in _TENSORFLOWS if name in installed]
        if requirement.name in _TENSORFLOWS and present:
            wanted += [f"{name}=={installed[name]}" for name in present]
        elif requirement.name == "jax" and "jax" in installed:
            wanted.append(_jax_to_install(requirement, installed))
        else:
            wanted.append(str(requirement))
    return wanted


def _jax_to_install(requirement: Requirement, installed: Mapping[str, str]) -> str:
    if requirement.specifier.contains(installed["jax"], prereleases=True):
        requirement.specifier &= f"=={installed['jax']}"
    else:
        requirement.extras |= {e for name, e in _JAX_EXTRA_OF_PLUGIN.items() if name in installed}
    return str(requirement)


def main() -> None:
    parser = argparse.ArgumentParser("python -m caption_core.dependencies", description=__doc__)
    parser.add_argument("--photos", action="store_true", help="also what reading photos needs")
    extras = ["photos"] * parser.parse_args().photos
    # Where a package is on the path twice, the first is the one that is imported.
    found = reversed(list(importlib.metadata.distributions()))
    installed = {str(canonicalize_name(d.name)): d.version for d in found if d.name}
    if _PROJECT not in installed:
        parser.error(f"{_PROJECT} is not installed. Run pip install --no-deps on it first.")
    wanted = to_install(importlib.metadata.requires(_PROJECT) or (), extras, installed)
    # pip would warn that tensorflow-cpu is missing, which is the intention.
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    sys.exit(subprocess.call([*pip, *wanted]))


if __name__ == "__main__":
    main()
