"""Calls a checkout of ruotianluo/ImageCaptioning.pytorch as its own training script does."""

import argparse
import collections
import contextlib
import importlib
import importlib.util
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.speed import work as sizes
from benchmarks.speed.work import Contender, Work
from benchmarks.synthetic import FEATURE_SIZE, WORDS
from input_pipeline import UserError
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS

# Its ways of doing each model's work. The ratio is taken to the fastest.
SETTINGS = {"transformer": ("transformer", "cached_transformer"), "updown": ("updown",)}
_TRANSFORMER = {"N_enc": 3, "N_dec": 1, "d_model": 512, "d_ff": 1024, "num_att_heads": 8}
_UP_DOWN = {"rnn_size": 1000, "input_encoding_size": 1000, "att_hid_size": 512}
_NEEDED = ("captioning/models", "cider/pyciderevalcap")


def check_checkout(folder: Path) -> None:
    for part in _NEEDED:
        if not (folder / part).is_dir():
            raise UserError(
                f"{folder} has no {part}. Give --peer a checkout of "
                "ruotianluo/ImageCaptioning.pytorch, with its cider submodule."
            )
    if importlib.util.find_spec("torch") is None:
        raise UserError("The peer needs PyTorch. Install torch in this environment.")


def contender(
    work: Work, ngrams: tuple[np.ndarray, int], folder: Path, setting: str, platform: str
) -> Contender:
    """`ngrams` are the rows of our reward's table, and the number of its images."""
    import torch

    sys.path[:0] = [str(folder), str(folder / "cider")]
    for unused in ("BertCapModel", "M2Transformer"):  # they import libraries of their own
        sys.modules[f"captioning.models.{unused}"] = mock.Mock()
    options, device = _options(work, setting), "cuda" if platform == "gpu" else "cpu"
    rewards, batch = importlib.import_module("captioning.utils.rewards"), work.batch()
    if work.task in ("rl", "reward"):
        _load_table(rewards, *ngrams)
    targets = _their_ids(batch.captions)
    references = list(targets)

    def device_peak() -> int | None:
        return torch.cuda.max_memory_allocated() if device == "cuda" else None

    if work.task == "reward":
        captions = torch.from_numpy(_their_ids(work.candidates())).flatten(0, 1)

        def reward() -> np.ndarray:
            return rewards.get_scores(references, captions, options)

        return Contender(reward, {"rewards": reward().tolist()}, device_peak)

    torch.manual_seed(0)
    model = importlib.import_module("captioning.models").setup(options).to(device)
    if work.task != "xe":
        output = model.logit if work.model == "updown" else model.model.generator.proj
        output.bias.data[0] = sizes.NEVER_END
    model.train(work.task == "xe")  # our RL step has no dropout either
    losses = importlib.import_module("captioning.modules.loss_wrapper").LossWrapper(model, options)
    optimizer = torch.optim.Adam(model.parameters(), 5e-5)
    features, after_start = batch.features.astype(np.float32), ((0, 0), (0, 0), (1, 0))
    masks = np.pad(batch.captions != 0, after_start, constant_values=True).astype(np.float32)
    arrays = [features.mean(axis=1), features, np.pad(targets, after_start), masks]

    def run() -> object:
        inputs = [torch.from_numpy(array).to(device) for array in arrays]
        precision = torch.autocast(device, getattr(torch, work.dtype), work.dtype != "float32")
        if work.task == "beam":
            search = {"beam_size": sizes.BEAM_SIZE, "sample_n": 1}
            with torch.no_grad(), precision:
                return model(*inputs[:2], None, opt=search, mode="sample")[0].cpu()
        optimizer.zero_grad()
        with precision:
            images = torch.arange(work.images)
            loss = losses(*inputs, None, references, images, False, work.task == "rl", False)
        loss["loss"].backward()
        optimizer.step()
        return loss["loss"].item()

    facts = {"parameters": sum(p.numel() for p in model.parameters()), "torch": torch.__version__}
    return Contender(run, facts, device_peak)


def _options(work: Work, setting: str) -> argparse.Namespace:
    with mock.patch.object(sys, "argv", ["train"]):
        options = importlib.import_module("captioning.utils.opts").parse_opt()
    transformer = {**_TRANSFORMER, "dropout": 0.1, "drop_prob_lm": 0.1}
    vars(options).update(
        transformer if work.model == "transformer" else {**_UP_DOWN, "drop_prob_lm": 0.5},
        caption_model="transformer" if setting == "cached_transformer" else setting,
        cached_transformer=setting == "cached_transformer",
        vocab={str(index): str(index) for index in range(1, WORDS + 1)},
        vocab_size=WORDS,
        fc_feat_size=FEATURE_SIZE,
        att_feat_size=FEATURE_SIZE,
        max_length=sizes.MAX_WORDS,
        seq_length=sizes.MAX_WORDS,
        train_sample_n=sizes.SAMPLES,
        structure_loss_type="new_self_critical",
        structure_loss_weight=1,
        start_from=None,
    )
    return options


def _their_ids(tokens: np.ndarray) -> np.ndarray:
    """Its words count from 1, and 0 both ends and pads a caption."""
    return np.where(tokens > END, tokens - len(SPECIAL_WORDS) + 1, 0).astype(np.int64)


def _load_table(rewards: Any, entries: np.ndarray, images: int) -> None:
    """It reads document frequencies only from a pickle under data/ in the working folder."""
    entries = entries[entries[:, -1] > 0]
    keys, orders = _their_ids(entries[:, :-1]).tolist(), (entries[:, :-1] != 0).sum(axis=1)
    names = [str(index) for index in range(WORDS + 1)]
    frequency: dict[tuple[str, ...], float] = collections.defaultdict(float)
    for key, order, count in zip(keys, orders.tolist(), entries[:, -1].tolist(), strict=True):
        frequency[tuple(names[word] for word in key[:order])] = float(count)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("data").mkdir()
        table = {"document_frequency": frequency, "ref_len": images}
        Path("data/table.p").write_bytes(pickle.dumps(table))
        rewards.CiderD_scorer = rewards.CiderD(df="table")
