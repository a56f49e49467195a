"""The tutorial's commands, every page's Python and the worked example all run."""

import contextlib
import functools
import re
import runpy
import shlex
import shutil
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
from starlette.testclient import TestClient

import tcic_jax
from caption_core.commands.main import tcic_jax_command
from caption_core.serving.server import Server
from caption_core.training import trainer
from tests.hub_cache import use_tiny_models
from tests.photos import studio
from tests.support import ROOT, read_log

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run(line):
    """A `tcic-jax ...` or `python ...` line of the docs, in this process."""
    program, *words = shlex.split(line, comments=True)
    if program == "tcic-jax":
        return studio.command(tcic_jax_command, *words)[0]
    assert program == "python"
    runner = runpy.run_path
    if words[0] == "-m":
        runner, words = functools.partial(runpy.run_module, alter_sys=True), words[1:]

    def main(_):
        with (
            mock.patch.object(sys, "argv", words),
            mock.patch.dict(sys.modules["__main__"].__dict__),
        ):
            runner(words[0], run_name="__main__")

    return studio.command(main)[0]


def correct_all(server, app):
    """In place of a person at the review's page."""
    client = TestClient(app)
    while not all("draft" in photo for photo in client.get("/news").json()["photos"]):
        assert '"error"' not in client.get("/news").text
        time.sleep(0.1)
    verdict = {"action": "accept", "caption": "a very red wall", "was": ["", ""]}
    news = client.get("/news").json()
    client.post(f"/decide?id={news['id']}", json=[photo | verdict for photo in news["photos"]])


def shortened(config, family, resolve=trainer._resolve):
    """RL is tested elsewhere, so it runs only for a reward that the docs define."""
    config = resolve(config, family)
    config.xe.steps, config.rl.steps = 2, 2 if family.reward else 0
    return config


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Does the tutorial, with synthetic photos and tiny models. Gives what each command printed."""
    folder = tmp_path_factory.mktemp("docs")
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(folder):
        patch.setattr(trainer, "_resolve", shortened)
        patch.setattr(Server, "run", correct_all)
        patch.setitem(sys.modules, "wandb", mock.Mock())
        use_tiny_models(patch, folder / "hub")
        names = [f"{number:02}.png" for number in range(60)]
        studio.write_photos(folder / "photos", names)
        studio.write_photos(folder, ["dog.jpg", "cat.png", "holiday/1.jpg", "new/1.jpg"])
        rows = [f"{name},a {[*studio.COLOURS][n % 3]} wall" for n, name in enumerate(names)]
        (folder / "captions.csv").write_text("\n".join(["image,caption", *rows]))
        shutil.copytree(ROOT / "examples", folder / "examples")
        tcic_jax.train(tcic_jax.get_config("tcic_demo"), "runs/demo")
        lines = "".join(blocks(ROOT / "docs/start.md", "sh")).splitlines()
        yield {line: run(line + " --port 0" * (" review " in line)) for line in lines}


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_tutorial_the_snippets_and_the_example_run(tutorial):
    """One test, so that one worker trains what they share."""
    printed = "\n".join(tutorial.values())
    for expected in ("dog.jpg: ", "nearest", "tuned", "test images", "my_model: the weights"):
        assert expected.lower() in printed.lower()
    datasets = Path("runs/tuned").glob("**/captions.json")
    assert any("a very red wall" in file.read_text() for file in datasets)

    for page in PAGES:
        namespace = {}
        for number, block in enumerate(blocks(page, "python"), start=1):
            exec(compile(block, f"{page.name}, snippet {number}", "exec"), namespace)
    logged = [call.args[0]["stage"] for call in sys.modules["wandb"].log.call_args_list]
    assert logged == [record["stage"] for record in read_log("runs/logged")] != []

    _, gated, plain, _, compare = blocks(ROOT / "docs/extending.md", "sh")[0].splitlines()
    for line in (gated, plain):
        for seed in "01":
            run(line.replace("$seed", seed))
    assert "reward" in read_log("runs/gated_1")[-2]
    comparison = run(compare)
    assert "gate_bias" in comparison
    assert "CIDEr" in comparison


def test_the_manual_is_short():
    manual = [page for page in PAGES if page.name != "CONTRIBUTING.md"]
    assert sum(len(page.read_text().split()) for page in manual) < 20_000


def test_the_functions_that_pages_name_are_in_their_files():
    named = re.findall(r"`([\w/]+\.py):(\w+)`", "".join(page.read_text() for page in PAGES))
    assert named
    for path, name in named:
        assert re.search(rf"\b(def|class) {name}\b", (ROOT / path).read_text()), f"{path}:{name}"


def test_links_between_pages_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            text = target.read_text() if anchor else ""
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in headings, f"{page.name}: {path}#{anchor}"
