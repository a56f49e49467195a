"""Caption the same photos with SmolVLM, and tune it, here and in transformers. It needs `peft`."""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict
from PIL import Image

import vlm_jax
from benchmarks.tuning import EPOCHS, tuned_here, tuned_with_peft
from input_pipeline.process import tune_process
from input_pipeline.readers.photo_files import list_photos

Caption = Callable[[list[str]], list[str]]


def chat_of(processor: Any, config: ConfigDict) -> str:
    content = [{"type": "image"}, {"type": "text", "text": config.model.prompt}]
    turns = [{"role": "user", "content": content}]
    chat = processor.apply_chat_template(turns, add_generation_prompt=True)
    return f"{chat} {config.model.lead_in}".rstrip()


def in_transformers(config: ConfigDict, dtype: str, batch_size: int) -> Caption:
    """Greedy, with the prompt of `config`, and with no splitting into tiles."""
    import torch
    import transformers

    model, limit = vlm_jax.FAMILY.encoder, config.data.max_words
    processor = transformers.AutoProcessor.from_pretrained(model, do_image_splitting=False)
    network = transformers.AutoModelForImageTextToText.from_pretrained(model, dtype=dtype)
    chat = chat_of(processor, config)

    @torch.inference_mode()
    def caption(paths: list[str]) -> list[str]:
        texts = []
        for start in range(0, len(paths), batch_size):
            photos = [[Image.open(path)] for path in paths[start : start + batch_size]]
            inputs = processor(text=[chat] * len(photos), images=photos, return_tensors="pt")
            tokens = network.generate(**inputs, max_new_tokens=limit, do_sample=False)
            written = tokens[:, inputs["input_ids"].shape[1] :]
            texts += processor.batch_decode(written, skip_special_tokens=True)
        return [" ".join(text.split()) for text in texts]

    return caption


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.pretrained", description=__doc__)
    add = parser.add_argument
    add("--photos", required=True, metavar="FOLDER")
    add("--count", type=int, default=16, help="of its first photos (16)")
    add("--dtypes", nargs="+", default=["float32", "bfloat16"], help="for transformers")
    add("--batch-size", type=int, default=8, help="for transformers (8)")
    args = parser.parse_args()
    tune_process()
    photos, ours = list_photos(args.photos)[: args.count], vlm_jax.load()
    ways: dict[str, Caption] = {
        f"transformers, {dtype}, greedy": in_transformers(ours.config, dtype, args.batch_size)
        for dtype in args.dtypes
    }
    ways["vlm_jax, greedy"] = lambda paths: ours.caption(paths, beam_size=1)
    ways["vlm_jax, its own beam"] = ours.caption

    print("| | CPU-seconds a photo | Captions as in the first row |\n|---|--:|--:|")
    first: list[str] = []
    for name, caption in ways.items():
        caption(photos if name.startswith("vlm_jax") else photos[:1])  # to load and compile
        start = time.process_time()
        captions = caption(photos)
        seconds, first = (time.process_time() - start) / len(photos), first or captions
        same = sum(map(str.__eq__, captions, first))
        print(f"| {name} | {seconds:.2f} | {same} of {len(photos)} |", flush=True)

    print(f"\n| Tuning for {EPOCHS} epochs, after encoding | CPU-seconds a photo | First loss |")
    print("|---|--:|--:|")
    chat = functools.partial(chat_of, config=ours.config)
    tunings = {
        f"transformers with PEFT, {dtype}": functools.partial(tuned_with_peft, chat, dtype)
        for dtype in args.dtypes
    }
    for name, tune in (tunings | {"vlm_jax": functools.partial(tuned_here, ours)}).items():
        seconds, loss = tune(photos[:8], first[:8])
        print(f"| {name} | {seconds:.2f} | {loss:.3f} |", flush=True)


if __name__ == "__main__":
    main()
