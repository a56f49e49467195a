"""One batch of SmolVLM's tuning with LoRA, here and with PEFT, for `benchmarks.pretrained`.

Both sides get the photos encoded, a rank of 8 on every linear layer, and logits for the captions
alone. PEFT adapts every token, and we only the caption's, so we read each prompt once. Each side
gives its CPU-seconds a photo for all the epochs, and its loss before any step.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import optax
from PIL import Image

import vlm_jax
from caption_core import Captioner, TrainState, make_xe_step
from input_pipeline.data.batch import Shape, collate
from input_pipeline.text.vocabulary import END

EPOCHS, _RANK, _RATE = 5, 8, 7e-4


def tuned_here(untrained: Captioner, paths: list[str], captions: list[str]) -> tuple[float, float]:
    config = untrained.config.copy_and_resolve_references()
    config.model.rank, vocabulary, family = _RANK, untrained.vocabulary, vlm_jax.FAMILY
    model, examples = family.new_model(config, untrained.schema), untrained.examples(paths)
    tokens = [[*vocabulary.encode(vocabulary.tokenize(text)), END] for text in captions]
    shape = Shape(len(examples[0].features), captions=(1, max(map(len, tokens))))
    batch = collate(examples, range(len(paths)), shape, untrained.schema, ["features"])
    for row, own in zip(batch.captions, tokens, strict=True):
        row[0, : len(own)] = own
    optimizer = optax.adamw(_RATE)
    step = jax.jit(make_xe_step(model, family.objective(config), optimizer), donate_argnums=0)
    fixed_parts = jax.jit(type(model).fixed_parts)
    state = TrainState.create(model, optimizer, jax.random.key(0))
    state, first = step(state, batch._replace(extras=fixed_parts(model, batch)))  # which compiles

    start = time.process_time()
    batch = batch._replace(extras=fixed_parts(model, batch))
    for _ in range(EPOCHS):
        state, _ = jax.block_until_ready(step(state, batch))
    return (time.process_time() - start) / len(paths), float(first["loss"])


def tuned_with_peft(
    chat_of: Callable[[Any], str], dtype: str, paths: list[str], captions: list[str]
) -> tuple[float, float]:
    import peft
    import torch
    import transformers

    name = vlm_jax.FAMILY.encoder
    processor = transformers.AutoProcessor.from_pretrained(name, do_image_splitting=False)
    network = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
    chat, photos = chat_of(processor), [[Image.open(path)] for path in paths]
    texts = [f"{chat} {caption}<end_of_utterance>" for caption in captions]
    asked = processor(text=chat, images=photos[0], return_tensors="pt")["input_ids"].shape[1]
    inputs = processor(text=texts, images=photos, padding="longest", return_tensors="pt")
    with torch.no_grad():
        pixels = inputs.pop("pixel_values"), inputs.pop("pixel_attention_mask")
        inputs["mm_encoder_outputs"] = {"image": network.get_image_features(*pixels)}
    targets = torch.where(inputs["attention_mask"] > 0, inputs["input_ids"], -100)[:, asked:]
    adapters = peft.LoraConfig(r=_RANK, target_modules=r".*text_model.*_proj")
    tuned = peft.get_peft_model(network, adapters)
    optimizer = torch.optim.AdamW([w for w in tuned.parameters() if w.requires_grad], _RATE)

    def step() -> float:
        logits = tuned(**inputs, logits_to_keep=targets.shape[1] + 1, use_cache=False).logits
        rows = logits[:, :-1].flatten(0, 1).float()
        (loss := torch.nn.functional.cross_entropy(rows, targets.flatten())).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    first, start = step(), time.process_time()
    for _ in range(EPOCHS):
        step()
    return (time.process_time() - start) / len(paths), first
