"""A synthetic shop. The photo shows the colour, and only the fact `use` tells boots from clogs."""

import csv
import dataclasses
import functools
import json
import logging
import types

import pytest

import caption_core
import sfa_jax
import tcic_jax
import vlm_jax
from caption_core.report.explain import explain
from input_pipeline import Dataset, UserError
from tests.encoders.tiny import write_siglip
from tests.fitting.test_fit import collection
from tests.photos import studio
from tests.vlm.tiny import write_smolvlm

BRANDS, NOUNS = ["Quillon", "Red Zebu", "Vexmoor", "Jubjub"], {"hike": "wall", "home": "dog"}
COLOURS, NEW = [*studio.COLOURS], "ÖkoTräd & s0n"
_SMALL = {"model.dropout": 0.0, "xe.steps": 150, "xe.batch_size": 8, "xe.learning_rate": 0.01}
SETTINGS = {
    "tcic": {**_SMALL, "model.width": 32, "model.feed_forward": 32},
    "sfa": {**_SMALL, "model.hidden_size": 32, "model.embedding_size": 16, "model.concepts": 0},
    "vlm": {"xe.steps": 400, "xe.learning_rate": 0.02, "model.prompt": "A wall?"},
}


def facts_of(n):
    return {"brand": BRANDS[n // 2 % 4], "use": [*NOUNS][n % 2]}


def title(n, brand):
    return f"{brand} {COLOURS[n % 3]} {NOUNS[facts_of(n)['use']]}.".lstrip()


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return path


@pytest.fixture(scope="module", params=["tcic", "sfa", "vlm"])
def shop(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("shop"), request.param
    family = {"tcic": tcic_jax, "sfa": sfa_jax, "vlm": vlm_jax}[name].FAMILY
    encoder = (write_smolvlm if name == "vlm" else write_siglip)(folder / "encoder")
    family = dataclasses.replace(family, encoder=str(encoder)) if name == "vlm" else family
    collection(folder, range(72))
    rows = [
        {"image": f"{n}.png", "caption": title(n, facts_of(n)["brand"]), **facts_of(n)}
        | {"split": "val" if n >= 48 else "train"}
        for n in range(72)
    ]
    command = functools.partial(studio.command, functools.partial(caption_core.main, family))
    fit = ["fit", "--photos", folder / "photos", "--workdir", folder / "run"]
    settings = SETTINGS[name] | {"rl.steps": 2, "rl.samples": 2, "eval_every": 1000}
    printed, _ = command(
        *fit,
        *("--captions", write_table(folder / "shop.csv", rows), "--facts", "brand", "use"),
        *("--encoder", encoder, *(f"--config.{key}={value}" for key, value in settings.items())),
    )
    photos = [folder / f"photos/{n}.png" for n in range(48, 54)]
    return types.SimpleNamespace(**locals(), run=folder / "run")


def test_facts_go_from_a_table_to_new_captions(shop, tmp_path, caplog):
    """One test, so that one worker trains what they share."""
    command, numbers = shop.command, range(48, 54)
    assert "with the right facts put in" in shop.printed
    assert "surest third" in shop.printed.splitlines()[-2]
    assert Dataset(shop.run / "data")[5].facts == facts_of(5)

    command("export", "--workdir", shop.run, "--out", tmp_path / "export")
    stored = b"".join(file.read_bytes().lower() for file in (tmp_path / "export").iterdir())
    assert b"brand, use" in stored
    assert not [
        value for value in ("quillon", "zebu", "vexmoor", "hike") if value.encode() in stored
    ]

    new = [
        {"Photo": f"{n}.png", "USE": facts_of(n)["use"], "Brand": NEW * (n < 52)} for n in numbers
    ]
    new[0]["Brand"] = "=1+1"
    table = ["--facts-file", write_table(tmp_path / "new.csv", new), *shop.photos]
    model = ["--workdir", tmp_path / "export", "--encoder", shop.encoder]
    command("caption", *model, *table, "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    expected = [title(48, "'=1+1"), *(title(n, NEW) for n in (49, 50, 51))]
    expected += [title(n, "").capitalize() for n in (52, 53)]
    # A tiny random language model is lost once a longer prompt moves its photo.
    captions = [row["caption"] for row in rows]
    assert shop.name == "vlm" or captions == expected
    assert all(map(str.startswith, captions, ["'=1+1 ", *[f"{NEW} "] * 3]))
    assert not any(word in " ".join(captions[4:]) for word in [*BRANDS, NEW, "fact"])
    assert [row["brand"] for row in rows[:2]] == ["'=1+1", NEW]
    assert all(0 < float(row["confidence"]) <= 1 for row in rows)

    captioner = caption_core.load(shop.run, family=shop.family)
    examples, facts = captioner.examples(shop.photos[:2]), [facts_of(48), facts_of(49)]
    right = [title(n, facts_of(n)["brand"]) for n in (48, 49)]
    assert captioner.caption(examples, facts=facts, lead="zqx,") == [f"zqx, {t}" for t in right]
    assert captioner.caption_rows(examples, facts=facts, max_words=2)[0]["cut"]
    own, swapped = (
        captioner.log_probability(examples, c, facts=facts) for c in (right, right[::-1])
    )
    assert min(own) > max(swapped)
    with pytest.raises(UserError, match="knows only brand, use"):
        captioner.caption(examples, facts=[{"brnad": "Acme"}, None])
    with pytest.raises(UserError, match="for each of the 2 images"):
        captioner.caption(examples, facts=facts[0])
    with caplog.at_level(logging.WARNING):
        blind = " ".join(captioner.caption(examples))
    assert "expects the facts brand, use, and got none" in caplog.text
    assert not any(brand in blind for brand in [*BRANDS, "fact"])

    report = explain(shop.run, "val", limit=2, family=shop.family)
    assert report.captions() == right
    assert json.dumps([["brand", "Quillon"], ["use", "hike"]], separators=",:") in report.page()

    said = command(*shop.fit)[1]
    assert "--facts brand use" in said
    assert "is up to date" in said
