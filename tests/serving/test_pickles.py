import json
import pickle
import shutil

import pyarrow.parquet
import pytest

import tcic_jax
import vlm_jax
from tests.encoders.tiny import write_siglip
from tests.fitting.test_fit import collection
from tests.photos import studio
from tests.serving.conftest import command
from tests.support import PACKAGES, finish, start_python
from tests.vlm.tiny import write_smolvlm

LOOPBACK_ONLY = """
import sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        if isinstance(address := arguments[1], tuple) and address[0] not in ("127.0.0.1", "::1"):
            print("beyond loopback:", event, address, file=sys.stderr)
            raise OSError("refused")

sys.addaudithook(guard)
print("guarded", file=sys.stderr)
"""


@pytest.mark.parametrize("family", PACKAGES)
def test_a_pickle_needs_no_run(family, finished_run, tiny_dataset, tmp_path):
    run, images = (
        shutil.copytree(finished_run(family), tmp_path / "run"),
        tiny_dataset.examples("val"),
    )
    captioner = PACKAGES[family].load(run, "xe")
    expected, content = captioner.caption_rows(images), pickle.dumps(captioner)
    shutil.rmtree(run)
    assert pickle.loads(content).caption_rows(images) == expected


def test_a_pickle_holds_no_frozen_weights(tmp_path):
    captioner = vlm_jax.load(encoder=str(base := write_smolvlm(tmp_path / "tiny")))
    content, options = pickle.dumps(captioner), {"max_words": 2, "beam_size": 1}
    assert len(content) < (base / "model.safetensors").stat().st_size / 4
    found = pickle.loads(content).caption([studio.draw()], **options)
    assert found == captioner.caption([studio.draw()], **options)


@pytest.mark.extras
def test_the_example_captions_shards_on_two_workers(tmp_path):
    steps = ["--config.xe.steps=20", "--config.rl.steps=0"]
    encoder, run = write_siglip(tmp_path / "encoder"), tmp_path / "run"
    command("fit", *collection(tmp_path, range(12)), "--encoder", encoder, "--workdir", run, *steps)
    photos = [*sorted((tmp_path / "photos").iterdir())[:5], tmp_path / "run/config.json"]
    shards = [tmp_path / f"{n}.parquet" for n in range(3)]
    for n, shard in enumerate(shards):
        rows = [{"image": {"bytes": p.read_bytes(), "path": str(p)}} for p in photos[2 * n :][:2]]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), shard)
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    arguments = run, tmp_path / "out", *shards
    _, said = finish(start_python("examples/dask_shards.py", *arguments, PYTHONPATH=tmp_path))
    assert "beyond loopback" not in said and said.count("guarded") >= 3
    lines = "".join((tmp_path / f"out/{n}.jsonl").read_text() for n in range(3)).splitlines()
    found, expected = (
        [(row["file"], row.get("caption"), row.get("error")) for row in rows]
        for rows in (map(json.loads, lines), tcic_jax.load(run).describe(photos))
    )
    assert found == expected and found[0][1] and found[-1][2]
