"""A program written against a release keeps working."""

import json

import caption_core
from tests.formats.surface import breaks, surface
from tests.support import ROOT

RELEASED = json.loads((ROOT / "tests/formats/released_surface.json").read_text())


def test_no_public_name_argument_flag_or_key_has_gone(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert list(breaks(RELEASED, surface())) == []


def test_a_lost_name_and_a_changed_signature_are_found(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(caption_core, "__all__", set(caption_core.__all__) - {"sample"})
    monkeypatch.setattr(caption_core, "greedy", lambda model, batch, *, limit: None)
    assert set(breaks(RELEASED, surface())) == {
        "caption_core.sample is gone",
        "caption_core.greedy lost max_words",
        "caption_core.greedy now needs limit",
    }
