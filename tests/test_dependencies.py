"""Installing into an environment that has its own libraries, and a notebook that is using them."""

import importlib.util
import os
import re
import runpy
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from caption_core import dependencies
from caption_core.dependencies import to_install
from tests.support import ROOT

DECLARED = [
    "flax>=0.12.8",
    "jax>=0.10.2",
    'only-old; python_version < "3"',
    'torch; extra == "photos"',
    'pytest; extra == "dev"',
]


@pytest.mark.parametrize(
    ("installed", "extras", "expected"),
    [
        ({}, ["photos"], ["jax>=0.10.2", "torch"]),
        (
            {"jax": "0.11.1", "jax-cuda13-plugin": "0.11.1"},
            [],
            ["jax==0.11.1,>=0.10.2"],
        ),
        (
            {"jax": "0.7.2", "libtpu": "0.0.21"},
            [],
            ["jax[tpu]>=0.10.2"],
        ),
    ],
    ids=["bare", "new enough", "too old"],
)
def test_the_install_keeps_what_serves(installed, extras, expected):
    assert to_install(DECLARED, extras, installed) == ["flax>=0.12.8", *expected]


@pytest.fixture
def declared(monkeypatch):
    found = {}
    monkeypatch.setitem(sys.modules, "setuptools", Mock(setup=found.update, find_packages=dict))
    runpy.run_path(str(ROOT / "setup.py"))
    return found


def test_users_get_no_major_release_after_the_tested_one(declared):
    """Before 1.0, a minor release may break as much."""
    pins = re.findall(r"^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    extras = declared["extras_require"]
    for need in map(Requirement, [*declared["install_requires"], *extras["photos"], *extras["tf"]]):
        tested = max(Version(version) for name, version in pins if name == need.name)
        following = f"{tested.major + 1}" if tested.major else f"0.{tested.minor + 1}"
        assert tested in need.specifier and following not in need.specifier, need


def test_a_plain_install_has_neither_tensorflow_nor_pytorch(declared):
    assert not [line for line in declared["install_requires"] if re.match("tensorflow|torch", line)]
    assert any("tensorflow-datasets" in line for line in declared["extras_require"]["tf"])


def test_numpy_and_pytorch_are_kept_if_new_enough():
    declared = ["numpy>=2", "torch>=2.7"]
    kept = to_install(declared, [], {"numpy": "2.1.3", "torch": "2.11.0+cu128"})
    assert kept == ["numpy==2.1.3,>=2", "torch==2.11.0+cu128,>=2.7"]
    assert to_install(declared, [], {"numpy": "1.26.4", "torch": "2.6.0"}) == declared


def write_wheel(folder, name, version, *requires):
    """Its one module is in the namespace `shared`, as protobuf's are in `google`."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"shared/{name}.py": "",
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {r}" for r in requires)]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


def test_pip_replaces_nothing_that_is_imported(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    for tool in ("pip", "packaging"):
        (packages / tool).symlink_to(Path(importlib.util.find_spec(tool).origin).parent)
    for name, *needs in [("loaded",), ("idle",), ("tcic_jax", "arrays", "idle>=2")]:
        with zipfile.ZipFile(write_wheel(tmp_path, name, 1, *needs)) as wheel:
            wheel.extractall(packages)
    write_wheel(tmp_path, "loaded", 2)
    write_wheel(tmp_path, "idle", 2)
    write_wheel(tmp_path, "arrays", 1, "loaded>=1")
    write_wheel(tmp_path, "arrays", 2, "loaded>=2")

    def install_after(imports):
        program = f"import runpy, {imports}; runpy.run_path({dependencies.__file__!r})['install']()"
        offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path.as_uri()}
        python = [tmp_path / "env" / "bin" / "python", "-I", "-c", program]
        environment = os.environ | offline | {"PYTHONPATH": ""}
        ended = subprocess.run(
            python, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        return ended.stderr, {path.stem for path in packages.glob("*.dist-info")}

    refusal, present = install_after("shared.idle")
    assert "(constraint) idle==1" in refusal
    assert "restart the session" in refusal
    assert present == {"tcic_jax-1", "loaded-1", "idle-1"}
    assert install_after("shared.loaded") == ("", {"tcic_jax-1", "loaded-1", "idle-2", "arrays-1"})
