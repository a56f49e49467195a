"""A small run that writes "BRAND COLOUR wall." for synthetic photos, and servers on loopback."""

import contextlib
import functools
import threading
import types

import httpx2
import pytest
import uvicorn

import sfa_jax
from caption_core.commands.main import tcic_jax_command
from caption_core.serving.server import Server
from tests.encoders.tiny import write_siglip
from tests.facts.test_families import BRANDS, COLOURS, write_table
from tests.fitting.test_fit import FLAGS, collection
from tests.photos import studio
from tests.report.conftest import browser, launch  # noqa: F401

command = functools.partial(studio.command, tcic_jax_command)


def title(n):
    return f"{BRANDS[n % 4]} {COLOURS[n % 3]} wall."


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    collection(folder, range(40))
    rows = [{"image": f"{n}.png", "title": title(n), "brand": BRANDS[n % 4]} for n in range(40)]
    table, run = write_table(folder / "products.csv", rows), folder / "run"
    command(
        *("fit", "--family", "sfa", "--photos", folder / "photos", "--workdir", run, *FLAGS),
        *("--captions", table, "--caption-column", "title", "--facts", "brand"),
        *("--encoder", write_siglip(folder / "encoder")),
    )
    photos = [folder / f"photos/{n}.png" for n in range(40)]
    return types.SimpleNamespace(**locals(), captioner=sfa_jax.load(run))


@contextlib.contextmanager
def serving(app, **options):
    """A client of `app`, behind the guard that the commands use."""
    with contextlib.closing(Server("127.0.0.1", 0, **options)) as server:
        config = uvicorn.Config(server.guarded(app), log_level="error", lifespan="off")
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=([server._socket],))
        thread.start()
        try:
            with httpx2.Client(base_url=server.url, timeout=300, trust_env=False) as client:
                yield client
        finally:
            running.should_exit = True
            thread.join()
