"""What evaluate adds to captions: ensembles, n-best lists and the scorer's options."""

import json
import re

import numpy as np
import pytest

from caption_core import Captioner, evaluation, score
from caption_core.runs.folder import RunFolder
from caption_core.scoring import measuring
from caption_core.scoring.metric import Metric
from input_pipeline import UserError
from tests.comparison.test_compare import edit
from tests.support import PACKAGES, tiny_config, write_dataset


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def evaluate(command, sfa_run):
    return lambda *flags, status=0: command(
        "sfa", "evaluate", "--workdir", sfa_run, *flags, status=status
    )


def test_evaluate_and_score_agree(evaluate, sfa_run, tiny_dataset, tmp_path, capsys):
    results = read(sfa_run / "eval/val_results.json")
    (tmp_path / "cats.json").write_text(json.dumps([{**r, "caption": "a cat"} for r in results]))
    flags = ["--json", f"--baseline={tmp_path / 'cats.json'}"]
    found = json.loads(evaluate(*flags, "--per-image", tmp_path / "ours.json"))
    assert found == read(sfa_run / "eval/val_scores.json")
    assert found.pop("settings")["beam_size"] == 2

    files = [f"--references={tiny_dataset.path}", f"--results={sfa_run}/eval/val_results.json"]
    flags += ["--decoding=beam2,penalty0,words5", f"--per-image={tmp_path / 'theirs.json'}"]
    score.main([*files, *flags])
    assert json.loads(capsys.readouterr().out) == found
    assert read(tmp_path / "ours.json") == read(tmp_path / "theirs.json")


@pytest.mark.parametrize("family", PACKAGES)
def test_an_ensemble_of_a_run_with_itself_is_the_run(finished_run, command, tmp_path, family):
    run = ["--workdir", finished_run(family)]
    for name, runs in {"one": run, "two": run * 2}.items():
        printed = command(family, "evaluate", *runs, "--n-best=2", f"--out={tmp_path / name}.json")
    assert "ensemble2|" in printed
    assert read(tmp_path / "one.json") == read(tmp_path / "two.json")
    assert read(tmp_path / "one.json") == read(finished_run(family) / "eval/val_results.json")
    one, two = (
        [found for image in read(tmp_path / f"{name}_nbest.json") for found in image["hypotheses"]]
        for name in ("one", "two")
    )
    assert len(one) == 22
    assert two == [pytest.approx(found, abs=1e-5) for found in one]


def test_n_best_lists_widen_the_beam_and_start_with_the_caption(evaluate, sfa_run):
    assert "val_beam3_penalty0_nbest.json" in evaluate("--n-best", 3)
    stem = sfa_run / "eval/val_beam3_penalty0"
    lists, results = (read(stem.parent / f"{stem.name}_{k}.json") for k in ("nbest", "results"))
    for image, result in zip(lists, results, strict=True):
        captions, logs = zip(*(found.values() for found in image["hypotheses"]), strict=True)
        assert (image["image_id"], captions[0]) == (result["image_id"], result["caption"])
        assert len(set(captions)) == 3
        assert 0 > logs[0] >= logs[1] >= logs[2]


def test_mistakes_are_refused_before_decoding(evaluate, sfa_run, tmp_path, monkeypatch):
    monkeypatch.setattr(Captioner, "caption", pytest.fail)
    monkeypatch.setenv("PATH", "")
    own = sfa_run / "eval/val_results.json"
    (tmp_path / "short.json").write_text(json.dumps(read(own)[1:]))
    for flags, cause in [
        (["--official"], "Java"),
        (["--baseline", tmp_path / "short.json"], "split val: 126."),
        (["--baseline", own], "would overwrite"),
        (["--per-image", tmp_path / "short.json"], "exists"),
        (["--per-image", tmp_path / "a_scores.json", "--out", tmp_path / "a.json"], "overwrite"),
        (["--per-image", tmp_path / "new.json", "--split", "test"], "no reference captions"),
        (["--n-best", 3, "--beam-size", 2], "--beam-size of 3"),
        (["--n-best", 0], "from 1"),
    ]:
        assert cause in evaluate(*flags, status=2)


def test_the_same_command_works_after_an_interruption(evaluate, sfa_run, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    flags = ["--out=~/a.json", "--per-image=~/b.json"]
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "Scorecard", interrupt)
        evaluate(*flags, status=130)
    assert not list((tmp_path / "home").iterdir())
    evaluate(*flags)
    assert {p.name for p in (tmp_path / "home").iterdir()} == {"a.json", "a_scores.json", "b.json"}
    assert read(tmp_path / "home/a.json") == read(sfa_run / "eval/val_results.json")


def test_scores_stay_for_as_long_as_their_captions_do(evaluate, sfa_run, monkeypatch):
    monkeypatch.setattr(evaluation, "java_version", lambda: 17)
    monkeypatch.setattr(measuring, "java_tokens", lambda texts: [t.lower() for t in texts])
    monkeypatch.setattr(measuring, "_ENGLISH_SCORERS", {"METEOR": stand_in_meteor})
    scores, lists = sfa_run / "eval/val_scores.json", sfa_run / "eval/val_nbest.json"
    official = json.loads(evaluate("--official", "--yardsticks", "--n-best=2", "--json"))
    plain = json.loads(evaluate("--diversity", "--json"))
    assert "METEOR" not in plain and plain["CIDEr"] != official["CIDEr"]
    evaluate()
    assert read(scores) == official | {"diversity": plain["diversity"]} and lists.exists()

    monkeypatch.setattr(Captioner, "caption", lambda _, images, **__: ["a cow"] * len(images))
    assert json.loads(evaluate("--json")) == read(scores) and not lists.exists()


def stand_in_meteor(captions, _):
    return Metric(np.ones((len(captions), 1)), lambda sums: 0 * sums[..., 0] + 0.25)


def test_consensus_is_added_to_a_finished_run_and_goes_with_its_export(
    evaluate, command, sfa_run, tiny_dataset, tmp_path
):
    assert "--config.decode.consensus" in evaluate("--consensus", 8, status=2)
    changes = {"decode__consensus": 8, "decode__beam_size": 6}
    captioner = PACKAGES["sfa"].train(tiny_config("sfa", tiny_dataset, **changes), sfa_run)
    assert "consensus8@1," in read(sfa_run / "eval/val_scores.json")["signature"]
    captions = [result["caption"] for result in read(sfa_run / "eval/val_results.json")]
    assert "val_consensus0_results.json" in evaluate("--consensus", 0)
    assert captions != [r["caption"] for r in read(sfa_run / "eval/val_consensus0_results.json")]

    examples = tiny_dataset.examples("val")
    assert [found[0][0] for found in captioner.hypotheses(examples, count=2)] == captions
    command("sfa", "export", "--workdir", sfa_run, "--out", tmp_path / "export")
    assert PACKAGES["sfa"].load(tmp_path / "export").caption(examples[::-1]) == captions[::-1]


def test_yardsticks_are_printed_and_stored(evaluate):
    own = json.loads(evaluate("--yardsticks", "--json"))["yardsticks"]
    assert own["nearest_training_image"]["CIDEr"] > 1
    fair = own["one_reference_fewer"]
    table = rf"CIDEr +{100 * fair['model']['CIDEr']:.1f} +{100 * fair['annotator']['CIDEr']:.1f}\n"
    assert re.search(table, evaluate("--yardsticks"))
    assert "no reference captions" in evaluate("--yardsticks", "--split=test", status=2)


def test_yardsticks_come_from_the_runs_own_training_data(sfa_run, tiny_dataset, tmp_path):
    other = write_dataset(tmp_path / "other", seed=1)
    assert evaluation.training_data(RunFolder(sfa_run), other).path == tiny_dataset.path
    for path in (other.path, tmp_path / "moved", ""):
        edit(sfa_run / "config.json", config__data__path=str(path))
        assert evaluation.training_data(RunFolder(sfa_run), tiny_dataset) is tiny_dataset
        with pytest.raises(UserError, match="was trained on"):
            evaluation.training_data(RunFolder(sfa_run), other)


def test_constraints_reach_the_captions_their_file_and_the_signature(evaluate, sfa_run):
    assert "penalty0,min5,words5|" in evaluate("--min-words", 5)
    assert {len(r["caption"].split()) for r in read(sfa_run / "eval/val_min5_results.json")} == {5}
    assert min(len(r["caption"].split()) for r in read(sfa_run / "eval/val_results.json")) < 5
