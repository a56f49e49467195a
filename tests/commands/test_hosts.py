"""`--distributed` for extract, fit and caption: two real processes on loopback, and tiny models."""

import functools
import itertools
import json
import shutil
import signal
import types

import numpy as np
import pytest

import sfa_jax
from caption_core import describing
from caption_core.commands.main import tcic_jax_command
from caption_core.runs.fit_folder import recorded_drafts
from input_pipeline import Dataset
from input_pipeline.readers.feature_file import read_extractor
from tests.encoders.tiny import write_siglip
from tests.fitting.test_fit import COLOURS, FLAGS, collection, count_photos
from tests.photos import studio
from tests.support import finish, relative_error, start_python
from tests.training.test_devices import free_address

PHOTOS, GROUP = 30, 4
# Prints a line for each photo that it encodes, and does `fault` in place of the eleventh.
HOST = f"""
import itertools, os, signal, sys, time
from caption_core import describing
from caption_core.commands.main import tcic_jax_command
from input_pipeline import UserError, hosts
from input_pipeline.photos.annotator import PhotoAnnotator

def counted(self, photos, encode=PhotoAnnotator.__call__, calls=itertools.count()):
    if next(calls) == 10:
        exec(sys.argv[1])
    print("encoded", photos[0].size[0], flush=True)
    return encode(self, photos)

PhotoAnnotator.__call__, describing.PHOTOS_AT_ONCE = counted, {GROUP}
hosts._SECONDS_TO_APPEAR = 1
tcic_jax_command(sys.argv[2:])
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
AWAIT_FAILURE = """
from jax._src.distributed import global_state
global_state.client.blocking_key_value_get("tcic/failure/first", 900_000)
time.sleep(0.5)
"""
alone = functools.partial(studio.command, tcic_jax_command)


def start_hosts(*arguments, faults=("", ""), folders=("", "")):
    """`folders` are those that the hosts work in."""
    cluster = ["--distributed", "--coordinator", free_address(), "--process-count", 2]
    programs = [f"import os; os.chdir({str(folder) or '.'!r})\n{HOST}" for folder in folders]
    return [
        start_python("-c", programs[n], faults[n], *arguments, *cluster, "--process-id", n)
        for n in range(2)
    ]


def encoded_in(output):
    """The photos' numbers, which their widths tell."""
    lines = [line.split() for line in output.splitlines() if line.startswith("encoded ")]
    return [(int(width) - 64) // 2 for _, width in lines]


def on_two_hosts(*arguments):
    """What the lead printed, and the photos that each host encoded."""
    outputs = [finish(host)[0] for host in start_hosts(*arguments)]
    assert all(line.startswith(("encoded ", "[Gloo]")) for line in outputs[1].splitlines())
    return outputs[0], list(map(encoded_in, outputs))


def kill_both(*arguments):
    """The photos that each had begun. The lead is last, or its end could end the other early."""
    lead, other = start_hosts(
        *arguments, faults=("print('asleep', flush=True); time.sleep(900)", KILL)
    )
    try:
        of_other = encoded_in(finish(other, -signal.SIGKILL)[0])
        lines = itertools.takewhile("asleep\n".__ne__, lead.stdout)
        return encoded_in("".join(lines)), of_other
    finally:
        lead.kill()
        lead.communicate()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Photos, one of them broken, and what one host fits to them."""
    folder = tmp_path_factory.mktemp("hosts")
    data = collection(folder, range(PHOTOS))
    (folder / "photos/broken.png").write_text("not a photo")
    encoding = ["--encoder", write_siglip(folder / "encoder"), "--grid", 2]
    settings = ["--family", "sfa", *FLAGS, "--config.data.loader=numpy"]
    alone("fit", *data, *encoding, *settings, "--workdir", folder / "run")
    return types.SimpleNamespace(
        photos=folder / "photos", run=folder / "run", encoding=encoding, settings=settings
    )


def test_extract_carries_on_after_a_kill_and_gives_one_hosts_file(world, tmp_path):
    arguments = ["extract", "--photos", world.photos, *world.encoding, "--out"]
    alone(*arguments, tmp_path / "one.h5")
    begun = kill_both(*arguments, tmp_path / "two.h5")
    printed, (lead, other) = on_two_hosts(*arguments, tmp_path / "two.h5")
    finished = [photo for own in begun for photo in own[:-1]]  # a batch is stored after the next
    assert sorted(finished + lead + other) == [*range(PHOTOS)]
    assert lead and other
    assert f"{PHOTOS} photos" in printed
    assert "Skipped 1: broken.png" in printed
    np.testing.assert_equal(*(studio.stored(tmp_path / name) for name in ("one.h5", "two.h5")))
    assert read_extractor(tmp_path / "one.h5") == read_extractor(tmp_path / "two.h5")
    assert not list(tmp_path.glob(".*"))


def test_caption_carries_on_after_a_kill_with_any_hosts(world, tmp_path, monkeypatch):
    monkeypatch.setattr(describing, "PHOTOS_AT_ONCE", GROUP)
    run = shutil.copytree(world.run, tmp_path / "run")
    arguments = ["caption", world.photos, "--workdir", run, "--samples", 2, "--temperature", 3]
    begun = kill_both(*arguments, "--out", tmp_path / "two.jsonl")
    shutil.copytree(tmp_path / ".two.jsonl.unfinished", tmp_path / ".then.jsonl.unfinished")
    printed, (lead, other) = on_two_hosts(*arguments, "--out", tmp_path / "two.jsonl")
    finished = [photo for own in begun for photo in own[: 2 * GROUP]]
    assert sorted(finished + lead + other) == [*range(PHOTOS)]
    assert lead and other
    assert f"{2 * PHOTOS} captions and 1 errors" in printed
    drafts = recorded_drafts(run)

    count = count_photos(monkeypatch)
    alone(*arguments, "--out", tmp_path / "then.jsonl")
    assert count.seen == PHOTOS - len(finished)
    alone(*arguments, "--out", tmp_path / "one.jsonl")
    one, two, then = ((tmp_path / f"{name}.jsonl").read_text() for name in ("one", "two", "then"))
    assert one == two == then
    assert len({str(json.loads(line).get("samples")) for line in one.splitlines()}) > PHOTOS / 2
    assert drafts == recorded_drafts(run)


@pytest.mark.extras
def test_fit_carries_on_after_a_kill_and_then_learns_new_captions(world, tmp_path):
    run = tmp_path / "run"
    arguments = ["fit", *collection(tmp_path, range(PHOTOS)), "--workdir", run]
    arguments += [*world.encoding, *world.settings]
    begun = kill_both(*arguments)
    printed, (lead, other) = on_two_hosts(*arguments)
    finished = [photo for own in begun for photo in own[:-1]]
    assert sorted(finished + lead + other) == [*range(PHOTOS)]
    assert lead and other
    assert f"The model is in {run}" in printed
    one, two = Dataset(world.run / "data"), Dataset(run / "data")
    assert (one.file_names, one.splits.tolist()) == (two.file_names, two.splits.tolist())
    for field in ("features", "boxes", "labels", "scenes", "concepts"):
        np.testing.assert_equal(*([getattr(each, field) for each in data] for data in (one, two)))
    photos = [studio.draw(colour, seed=99) for colour in COLOURS]
    of_one, of_two = sfa_jax.load(world.run), sfa_jax.load(run)
    assert of_two.caption(photos) == of_one.caption(photos)
    assert relative_error(of_two.stored.best.weights, of_one.stored.best.weights) < 1e-3

    collection(tmp_path, range(PHOTOS + 2), noun="door")
    printed, shares = on_two_hosts(*arguments)
    assert shares == [[PHOTOS], [PHOTOS + 1]]
    assert "The new model is in" in printed
    assert sfa_jax.load(run).caption(photos) == [f"A {colour} door." for colour in COLOURS]


def test_one_hosts_mistake_stops_the_other_in_mid_work(world, tmp_path):
    arguments = ["extract", "--photos", world.photos, *world.encoding, "--out", tmp_path / "f.h5"]
    lead, other = start_hosts(*arguments, faults=(AWAIT_FAILURE, "raise UserError('No room.')"))
    printed, said = finish(lead, status=2)
    assert "error: Host 1: No room." in said
    assert len(encoded_in(printed)) < PHOTOS // 2
    assert "error: No room." in finish(other, status=2)[1]
    assert not (tmp_path / "f.h5").exists()


@pytest.mark.extras
def test_a_host_does_not_wait_for_one_that_was_killed(world, tmp_path):
    arguments = ["extract", "--photos", world.photos, *world.encoding, "--out", tmp_path / "f.h5"]
    lead, other = start_hosts(*arguments, faults=("", KILL))
    finish(other, -signal.SIGKILL)
    finish(lead, -signal.SIGABRT)  # as JAX ends it


@pytest.mark.parametrize("unshared", ["photos", "workdir"])
def test_hosts_with_disks_of_their_own_are_refused(world, tmp_path, unshared):
    folders = [tmp_path / "0", tmp_path / "1"]
    for host, folder in enumerate(folders):
        folder.mkdir()
        collection(folder, range(12 + host * (unshared == "photos")))
    arguments, cause = {
        "photos": (["extract", "--out", "f.h5"], "the same photos"),
        "workdir": (["fit", "--workdir", "run", *world.settings], "what is written to"),
    }[unshared]
    arguments += ["--captions", "captions.csv"] * (unshared == "workdir")
    for host in start_hosts(*arguments, "--photos", "photos", *world.encoding, folders=folders):
        assert f"Host 1 does not see {cause}" in finish(host, status=2)[1]


def test_the_flags_are_checked_before_any_host_is_sought(world):
    arguments = ["caption", world.photos, "--workdir", world.run]
    cluster = ["--coordinator", "127.0.0.1:1", "--process-count", 2, "--process-id", 1]
    assert "needs --out" in alone(*arguments, "--distributed", *cluster, status=2)[1]
    assert "go together" in alone(*arguments, *cluster, status=2)[1]
