"""The Hub's real client, whose requests never leave this process."""

import hashlib
import importlib
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub.utils import _http as client
from tqdm.contrib.concurrent import thread_map

from input_pipeline import UserError, hub
from input_pipeline.encoders.pretrained import bytes_to_download
from tests.support import PACKAGES

http = importlib.import_module(hub.errors.HTTPError.__module__.partition(".")[0])


@pytest.fixture
def answer_with(monkeypatch, tmp_path):
    """Hands every request to a function, so that none leaves this process."""
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(client.time, "sleep", lambda _: None)  # between retries

    def answer_with(reply):
        monkeypatch.setattr(client, "_GLOBAL_CLIENT", None)
        factory = lambda: http.Client(transport=http.MockTransport(reply))  # noqa: E731
        monkeypatch.setattr(client, "_GLOBAL_CLIENT_FACTORY", factory)

    return answer_with


def repository(folder, commit="c" * 40):
    """Answers as the Hub would if `folder` had been uploaded as lab/model, and tagged v1."""
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    blobs = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}

    def reply(request):
        path = request.url.path
        if re.fullmatch("/api/models/lab/model(/revision/(main|v1|c+|d+))?", path):
            names = [{"rfilename": name} for name in files]
            return http.Response(200, json={"id": "lab/model", "sha": commit, "siblings": names})
        if path == f"/api/models/lab/model/tree/{commit}":
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": blobs[name]}
                for name, data in files.items()
            ]
            return http.Response(200, json=tree)
        if (name := path.removeprefix(f"/lab/model/resolve/{commit}/")) in files:
            size = str(len(files[name]))
            headers = {"X-Repo-Commit": commit, "ETag": blobs[name], "Content-Length": size}
            return http.Response(200, headers=headers, content=files[name])
        return http.Response(404, headers={"X-Error-Code": "RepoNotFound"})

    return reply


def test_an_export_captions_from_the_hub_as_from_its_folder(
    answer_with, finished_run, tiny_dataset, command, tmp_path
):
    sfa, export, images = PACKAGES["sfa"], tmp_path / "export", tiny_dataset.examples("val")
    command("sfa", "export", "--workdir", finished_run("sfa"), "--out", export)
    assert "hf upload" in (export / "README.md").read_text()
    answer_with(repository(export))
    for name in ("hf://lab/model", "hf://lab/model@v1"):
        assert sfa.load(name).caption(images) == sfa.load(export).caption(images)
    both = sfa.explain([export, "hf://lab/model"], data=tiny_dataset.path, limit=1)
    assert len(both._contents.runs) == 2

    with pytest.raises(UserError, match="Check the name"):
        sfa.load("hf://lab/mistyped")
    on_hub = ("--workdir", "hf://lab/model")
    assert "--out" in command("sfa", "evaluate", *on_hub, status=2)
    assert "hf download" in command("sfa", "--config", "sfa_demo", *on_hub, status=2)


def test_another_librarys_model_is_refused(answer_with, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    answer_with(repository(tmp_path))
    with pytest.raises(UserError, match="not an export"):
        PACKAGES["tcic"].load("hf://lab/model")


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for name in ("config.json", "model.safetensors"):
        (folder / name).write_text(name)
    return folder


class Redirected(http.HTTPTransport):
    """Sends every request to a port of this machine."""

    def __init__(self, port):
        super().__init__()
        self.port = port

    def handle_request(self, request):
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.port)
        return super().handle_request(request)


@pytest.mark.parametrize("has_list", [True, False], ids=["listed", "from an older client"])
def test_a_stalled_hub_does_not_hold_up_a_cached_model(answer_with, model, monkeypatch, has_list):
    answer_with(repository(model))
    folder = hub.download("lab/model", None, ["*"])
    if not has_list:
        shutil.rmtree(folder.parents[1] / "trees")
    monkeypatch.setattr(hub, "_PATIENCE", 0.05)
    monkeypatch.setattr(hub.constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
    # The server never answers. It closes first, which frees a call that hangs.
    with ThreadPoolExecutor(1) as thread, socket.create_server(("127.0.0.1", 0)) as server:
        answer_with(Redirected(server.getsockname()[1]).handle_request)
        for revision in (None, folder.name):
            assert thread.submit(hub.download, "lab/model", revision, ["*"]).result(30) == folder
            assert thread.submit(bytes_to_download, "lab/model", revision).result(30) == 0
        assert thread.submit(bytes_to_download, "lab/other").result(30) is None
        with pytest.raises(UserError, match=r"Timeout.*Check the network"):
            thread.submit(hub.download, "lab/other", None, ["*"]).result(30)


@pytest.mark.parametrize("has_list", [True, False], ids=["listed", "from an older client"])
def test_the_cache_is_completed_and_kept_up_to_date(answer_with, model, has_list):
    answer_with(repository(model))
    folder = hub.download("lab/model", None, ["config.json"])
    if not has_list:
        shutil.rmtree(folder.parents[1] / "trees")
    assert (hub.download("lab/model", folder.name, ["*"]) / "model.safetensors").exists()
    answer_with(repository(model, "d" * 40))
    assert hub.download("lab/model", None, ["*"]).name == "d" * 40
    answer_with(lambda request: pytest.fail(f"{request.url} was asked about a whole commit"))
    assert hub.download("lab/model", folder.name, ["*"]) == folder


@pytest.fixture
def refusal(answer_with):
    """Our message, where each request gets `answer`: a status and an error code, or no reply."""

    def refusal(model, answer):
        def reply(request):
            if answer is None:
                raise http.ConnectError("no route")
            return http.Response(answer[0], headers={"X-Error-Code": answer[1]})

        answer_with(reply)
        with pytest.raises(UserError) as caught:
            hub.download(model, None, ["*"])
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(
    ("model", "answer", "cure"),
    [
        ("lab/model", None, "Check the network"),
        ("/a/mistyped/folder", None, "Check the name"),
        ("lab/model", (404, "RepoNotFound"), "Check the name"),
        ("lab/model", (403, "GatedRepo"), "Ask for access"),
        ("lab/model", (404, "RevisionNotFound"), "extract the features again"),
        ("lab/model", (503, ""), "try again later"),
    ],
)
def test_only_the_networks_faults_are_blamed_on_it(refusal, model, answer, cure):
    message = refusal(model, answer)
    assert cure in message
    assert ("network" in message) == (cure == "Check the network")


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        (OSError(28, "No space left on device"), "has room"),
        (TypeError("a bug"), "TypeError: a bug"),
    ],
)
def test_a_fault_on_this_machine_is_named(monkeypatch, error, cure):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(hub.huggingface_hub, "snapshot_download", fail)
    with pytest.raises(UserError, match=cure) as caught:
        hub.download("lab/model", None, ["*"])
    assert "network" not in str(caught.value)


def test_the_progress_bar_serves_older_clients(monkeypatch, tmp_path):
    def as_up_to_1_24(*_, tqdm_class, **__):
        tqdm_class(total=0, disable=False, name="huggingface_hub.snapshot_download").close()
        return thread_map(str, [tmp_path], tqdm_class=tqdm_class)[0]

    monkeypatch.setattr(hub, "cached", lambda *_: None)
    monkeypatch.setattr(hub.huggingface_hub, "snapshot_download", as_up_to_1_24)
    assert hub.download("lab/model", None, ["*"]) == tmp_path
