"""Words start from the encoder's vectors or not at all, and every host from the lead's weights."""

import shutil
import types

import numpy as np
import pytest

import sfa_jax
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError, prepare
from tests.encoders.tiny import write_siglip
from tests.photos import studio
from tests.readers.files import write_lines
from tests.support import finish, start_python, tiny_config, train_arguments
from tests.training.test_devices import free_address

SETTINGS = {"word_vectors": True, "model__scenes": "none", "model__concepts": 0}
SETTINGS |= {"xe__steps": 1, "rl__steps": 0, "xe__learning_rate": 0.0}
# Writes the weights that this host starts from.
HOST = """
import sys, numpy as np, caption_core, sfa_jax
from caption_core.training.stage import Stage
def stop(self, weights, *_):
    np.savez(sys.argv[1], **weights)
    sys.exit()
Stage.initial_state = stop
caption_core.main(sfa_jax.FAMILY, sys.argv[2:])
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A dataset whose encoder has moved, to `copy`."""
    folder, names = tmp_path_factory.mktemp("moved"), [f"{n:02}.png" for n in range(12)]
    encoder = write_siglip(folder / "encoder")
    rows = [
        f"{name},a {[*studio.COLOURS][n % 3]} wall,{'val' if n < 3 else 'train'}"
        for n, name in enumerate(names)
    ]
    table = write_lines(folder / "captions.csv", ["image,caption,split", *rows])
    photos = studio.write_photos(folder / "photos", names)
    studio.run_extract(photos, folder / "f.h5", "--encoder", encoder, "--regions", "grid")
    files = ["--captions", table, "--features", folder / "f.h5", "--min-count", 1]
    studio.command(prepare.main, *files, "--out", folder / "data")
    copy = shutil.move(encoder, folder / "copy")
    return types.SimpleNamespace(dataset=Dataset(folder / "data"), copy=copy)


def two_hosts(world, folder, with_encoder, **settings):
    arguments = train_arguments("sfa", world.dataset, folder / "run", **SETTINGS, **settings)
    arguments += ["--distributed", "--coordinator", free_address(), "--process-count", 2]
    own = [["--process-id", n, *["--encoder", world.copy] * (n == with_encoder)] for n in range(2)]
    return [start_python("-c", HOST, folder / f"{n}.npz", *arguments, *own[n]) for n in range(2)]


def test_a_host_without_the_encoder_starts_from_the_leads_weights(world, tmp_path, command):
    for host in two_hosts(world, tmp_path, with_encoder=0):
        finish(host)
    arguments = train_arguments("sfa", world.dataset, tmp_path / "alone", **SETTINGS)
    command("sfa", *arguments, "--encoder", world.copy)
    alone = Checkpoints(RunFolder(tmp_path / "alone")).latest().weights
    lead, other = (dict(np.load(tmp_path / f"{n}.npz")) for n in range(2))
    np.testing.assert_equal(other, lead)
    assert lead.keys() == alone.keys()
    for name, values in alone.items():
        np.testing.assert_allclose(lead[name], values, atol=1e-5)


@pytest.mark.extras
def test_two_hosts_start_from_another_run(world, tmp_path, command):
    source = tmp_path / "source"
    arguments = train_arguments("sfa", world.dataset, source, **SETTINGS)
    command("sfa", *arguments, "--encoder", world.copy)
    for host in two_hosts(world, tmp_path, with_encoder=0, init_from=source):
        finish(host)
    np.testing.assert_equal(*(dict(np.load(tmp_path / f"{n}.npz")) for n in range(2)))


def test_a_lead_without_the_encoder_stops_every_host(world, tmp_path):
    for host in two_hosts(world, tmp_path, with_encoder=1):
        assert "set word_vectors=false" in finish(host, status=2)[1]


def test_random_words_have_to_be_asked_for(world, tmp_path):
    config = tiny_config("sfa", world.dataset, **SETTINGS)
    with pytest.raises(UserError, match="word_vectors=true needs the encoder"):
        sfa_jax.train(config, tmp_path)
    config.word_vectors = False
    sfa_jax.train(config, tmp_path)
