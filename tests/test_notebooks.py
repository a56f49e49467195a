"""The notebooks run from their first cell to their last, install included, at a small size."""

import json
import os
import shutil
import site
import sysconfig
import venv
from pathlib import Path

import nbformat
import numpy as np
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from PIL import Image, ImageDraw

from tests.support import ROOT, read_log

NOTEBOOKS = sorted((ROOT / "colab").glob("*.ipynb"))
FEW_STEPS = {
    "xe": {"steps": 4, "batch_size": 6},
    "rl": {"steps": 0},
    "decode": {"beam_size": 1},
}


def test_the_notebooks_are_clean_and_say_where_they_have_not_run():
    assert len(NOTEBOOKS) == 3
    pip_cells = set()
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, 4)
        nbformat.validate(notebook)
        assert "SOURCE = " in notebook.cells[0].source
        assert "not been run on Colab" in notebook.cells[1].source
        assert not any(cell.get("outputs") for cell in notebook.cells)
        pip_cells |= {cell.source for cell in notebook.cells if "pip install" in cell.source}
    assert len(pip_cells) == 1


class Runtime:
    """Like Colab's: an environment that has the big libraries."""

    def __init__(self, folder):
        self.source = folder / "a clone"
        for name in ("tcic_jax", "sfa_jax", "caption_core", "input_pipeline", "configs"):
            shutil.copytree(ROOT / name, self.source / name, ignore=lambda *_: ["__pycache__"])
        for name in ("setup.py", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, self.source)
        venv.create(folder / "env", symlinks=True)
        self.python = folder / "env" / "bin" / "python"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
        for path in Path(site.getsitepackages()[0]).iterdir():
            if "tcic_jax" not in path.name:
                (self.packages / path.name).symlink_to(path)
        self.environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}

    def execute(self, name, disk, **parameters):
        """Returns the cells' text, and how many pictures they drew."""
        notebook = nbformat.read(ROOT / "colab" / f"{name}.ipynb", 4)
        # The notebooks share their pip cell, so only the first to run builds the clone.
        source = "tcic-jax" if (self.packages / "tcic_jax").is_dir() else str(self.source)
        for key, value in {"SOURCE": source, **parameters}.items():
            assert f"\n{key} = " in notebook.cells[0].source
            notebook.cells[0].source += f"\n{key} = {value!r}"
        # An absolute path, since the kernel runs in another folder.
        kernel = AsyncKernelManager(transport="ipc", ip=str(self.source.parent / "kernel"))
        kernel.kernel_spec.argv[0] = str(self.python)
        disk.mkdir()
        client = NotebookClient(notebook, kernel, timeout=1200, startup_timeout=300)
        client.execute(cwd=disk, env=self.environment, cleanup_kc=True)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        shown = [output.get("data", {}) for output in outputs]
        text = "\n".join(
            [o.get("text", "") for o in outputs] + [d.get("text/plain", "") for d in shown]
        )
        # A shell command that fails does not stop a notebook.
        assert "error:" not in text.lower(), text
        assert sum("<iframe" in data.get("text/html", "") for data in shown) == 1
        assert (self.packages / "tcic_jax").is_dir()
        return text, sum("image/png" in data for data in shown)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return Runtime(tmp_path_factory.mktemp("runtime"))


@pytest.mark.extras
def test_the_quick_start_trains_both_models_and_draws_them(runtime, tmp_path):
    disk = tmp_path / "disk"
    text, pictures = runtime.execute("quick_start", disk, CHANGES=FEW_STEPS)
    assert "50 synthetic val images" in text
    assert pictures == 5
    for family in ("tcic", "sfa"):
        assert read_log(disk / "runs" / family)[-1]["step"] == 4
    assert "synthetic_3000" in (disk / "report.html").read_text()


@pytest.mark.extras
def test_training_on_two_devices_resumes_on_a_new_disk(runtime, tiny_dataset, tmp_path):
    run = tmp_path / "My Drive" / "run"
    given = {
        "DATASET": str(tiny_dataset.path),
        "RUN": str(run),
        "FAMILY": "sfa",
        "RECIPE": "sfa_demo",
    }
    text, _ = runtime.execute("many_devices", tmp_path / "first", **given, CHANGES=FEW_STEPS)
    assert "CpuDevice(id=1)" in text
    log = read_log(run)
    shutil.rmtree(tmp_path / "first")

    longer = FEW_STEPS | {"xe": {"steps": 6, "batch_size": 6}}
    runtime.execute("many_devices", tmp_path / "second", **given, CHANGES=longer)
    assert read_log(run)[: len(log)] == log
    assert {record["step"] for record in read_log(run)[len(log) :]} == {6}
    trained_on = json.loads((run / "config.json").read_text())["config"]["data"]["path"]
    assert Path(trained_on).is_relative_to(tmp_path / "second")


@pytest.mark.extras
def test_photos_become_a_model_that_captions_new_ones(runtime, tmp_path):
    drive, random = tmp_path / "My Drive", np.random.default_rng(0)
    rows = ["image,caption,split"]
    for number, folder in enumerate(["photos"] * 10 + ["new"] * 2):
        colour = ["red", "blue"][number % 2]
        photo = Image.new("RGB", (96, 64), "white")
        ImageDraw.Draw(photo).circle(random.integers(20, 44, 2).tolist(), 18, colour)
        (drive / folder).mkdir(parents=True, exist_ok=True)
        photo.save(drive / folder / f"disc {number}.png")
        rows.append(f"disc {number}.png,A {colour} disc.,{'train' if number < 8 else 'val'}")
    (drive / "captions.csv").write_text("\n".join(rows[:11]))
    paths = {"PHOTOS": "photos", "CAPTIONS": "captions.csv", "NEW_PHOTOS": "new", "OUT": "out"}
    flags = [f"--config.{s}.{k}={v}" for s, keys in FEW_STEPS.items() for k, v in keys.items()]
    text, pictures = runtime.execute(
        "own_photos",
        tmp_path / "disk",
        **{key: str(drive / name) for key, name in paths.items()},
        FLAGS=" ".join(flags),
    )
    assert "disc 10.png" in text
    assert "disc 11.png" in text
    assert pictures == 1
    assert (drive / "out" / "sfa_model" / "config.json").exists()
    assert (tmp_path / "disk" / "report.html").read_text().count("data:image/jpeg") == 2
