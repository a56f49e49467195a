"""Regions, their features, and scenes, from a pretrained detector and SigLIP, in PyTorch.

SigLIP reads a photo once. A region's feature is SigLIP's own attention pooling, held to the
patches in that region's box. Scenes compare the whole photo's feature with the Places365 names.
"""

import collections
import contextlib
import functools
import io
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
import torch
import torchvision
import transformers
from PIL import Image
from tqdm import tqdm

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.json_files import write_whole
from input_pipeline.photos.places import PLACES, prompt
from input_pipeline.photos.recipe import VERSION, Recipe
from input_pipeline.readers.numpy_files import load_arrays
from input_pipeline.readers.records import FIXED_LABELS, Arrays, Size

_WHOLE = [[0, 0, 1, 1]]
_QUADRANTS = [[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]]
_DETECTOR_STRIDE = 32
_LONGEST_ASPECT = 4  # a panorama is squeezed to this
_PROMPTS_AT_ONCE = 16


class Scaled(NamedTuple):
    """All that is kept of a decoded photo."""

    size: Size
    for_encoder: Image.Image
    for_detector: Image.Image | None


@contextlib.contextmanager
def _out_of_memory_hint(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            f"PyTorch ran out of GPU memory. {advice} If JAX is using the same GPU, it holds 75% "
            "of it, unless it is started with XLA_PYTHON_CLIENT_PREALLOCATE=false."
        ) from None


class PhotoAnnotator:
    """Computes `fields`, of "features" (with boxes and labels) and "scenes".

    A photo is never padded, so its arrays do not depend on the others in its batch.
    `copies` may name another place for the recipe's "detector" or "encoder".
    """

    @_out_of_memory_hint("The pretrained models do not fit.")
    def __init__(
        self, recipe: Recipe, fields: Collection[str], copies: Mapping[str, str | None]
    ) -> None:
        self._recipe = recipe
        self.device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.batch_size = 4 if self.device == "cpu" else 32
        self.names: dict[str, tuple[str, ...]] = {}
        folder = recipe.encoder.folder("encoder", copies.get("encoder"))
        siglip, self._encoder_processor = _load(transformers.AutoModel, folder, "encoder")
        if siglip.config.model_type != "siglip":
            raise UserError(
                f"{recipe.encoder} is a {siglip.config.model_type} model. Give --encoder a SigLIP."
            )
        self._encoder = siglip.vision_model.to(self.device)
        self._encoder.use_head = False  # it is applied to each region instead

        self._detector = self._places = None
        if recipe.detector and "features" in fields:
            detector, self._detector_processor = _load(
                transformers.AutoModelForObjectDetection,
                recipe.detector.folder("detector", copies.get("detector")),
                "detector",
            )
            self._detector = detector.to(self.device)
            classes = dict(sorted(detector.config.id2label.items()))
            self.names["labels"] = labels = tuple(dict.fromkeys([*FIXED_LABELS, *classes.values()]))
            self._label_of = {number: labels.index(name) for number, name in classes.items()}
        if "scenes" in fields:
            self.names["scenes"] = PLACES
            places = _embed_places(siglip, folder, recipe.encoder.sha256, self.device)
            self._places = places.astype(np.float64) * math.exp(siglip.logit_scale.item())

    def scale(self, photo: Image.Image) -> Scaled:
        """Safe to call from other threads."""

        def resized(size: Size) -> Image.Image:
            return photo.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)

        side = self._encoder.config.image_size
        shape = _detector_shape(photo.size, self._recipe.detector_size)
        for_detector = None if self._detector is None else resized(shape)
        return Scaled(photo.size, resized((side, side)), for_detector)

    @_out_of_memory_hint("Lower --batch-size.")
    def __call__(self, photos: Sequence[Scaled]) -> list[Arrays]:
        """Each photo's arrays, as a feature file holds them."""
        with torch.inference_mode():
            return self._annotate(photos)

    def _annotate(self, photos: Sequence[Scaled]) -> list[Arrays]:
        pixels = self._pixels(self._encoder_processor, [photo.for_encoder for photo in photos])
        patches = self._encoder(pixel_values=pixels).last_hidden_state
        annotated = []
        for photo, of_photo, (boxes, labels) in zip(
            photos, patches, self._regions(photos), strict=True
        ):
            features = _unit(pool_regions(self._encoder.head, of_photo, boxes))
            arrays: Arrays = {}
            if self._detector is not None:
                arrays = {
                    "features": (features * math.sqrt(features.shape[1])).astype(np.float16),
                    "boxes": boxes * np.array(photo.size * 2, np.float32),
                    "labels": labels,
                    "size": np.array(photo.size, np.int32),
                }
            if self._places is not None:
                logits = self._places @ features[0]
                odds = np.exp(logits - logits.max())
                arrays["scenes"] = (odds / odds.sum()).astype(np.float32)
            annotated.append(arrays)
        return annotated

    def _regions(self, photos: Sequence[Scaled]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Boxes from 0 to 1, and labels: the whole photo, its detections, and its quadrants."""
        regions = [(np.array(_WHOLE, np.float32), np.zeros(1, np.int32))] * len(photos)
        of_shape: dict[Size, dict[int, Image.Image]] = collections.defaultdict(dict)
        for row, photo in enumerate(photos):
            if photo.for_detector is not None:
                of_shape[photo.for_detector.size][row] = photo.for_detector
        for images in of_shape.values():
            for row, (boxes, labels) in zip(images, self._detect([*images.values()]), strict=True):
                regions[row] = (
                    np.array([*_WHOLE, *boxes, *_QUADRANTS], np.float32),
                    np.array([0, *labels, *[1] * len(_QUADRANTS)], np.int32),
                )
        return regions

    def _detect(self, images: list[Image.Image]) -> Iterator[tuple[list, list[int]]]:
        assert self._detector is not None
        recipe, processor = self._recipe, self._detector_processor
        outputs = self._detector(pixel_values=self._pixels(processor, images))
        for found in processor.post_process_object_detection(outputs, recipe.min_score):
            boxes, scores, classes = (found[key].cpu() for key in ("boxes", "scores", "labels"))
            boxes = boxes.clamp(0, 1)
            kept = torchvision.ops.nms(boxes, scores, recipe.max_overlap)[: recipe.max_detections]
            yield boxes[kept].tolist(), [self._label_of[n] for n in classes[kept].tolist()]

    def _pixels(self, processor: Any, images: list[Image.Image]) -> torch.Tensor:
        batch = processor(images=images, do_resize=False, return_tensors="pt")
        return batch["pixel_values"].to(self.device)


def pool_regions(head: Any, patches: torch.Tensor, boxes: np.ndarray) -> torch.Tensor:
    """SigLIP's pooling `head` over `patches` [P, F], once for each box: [N, F].

    The log of each patch's share inside the box is added to the attention logits.
    """
    side = math.isqrt(len(patches))
    starts, ends = (boxes * side).reshape(-1, 2, 2, 1).transpose(1, 0, 2, 3)  # [N, x or y, 1]
    cells = np.arange(side)
    inside = (np.minimum(ends, cells + 1) - np.maximum(starts, cells)).clip(0)
    shares = (inside[:, 1, :, None] * inside[:, 0, None, :]).reshape(len(boxes), -1)
    bias = torch.tensor(np.log(shares.clip(1e-12)), dtype=patches.dtype, device=patches.device)
    probes = head.probe[0].expand(len(boxes), -1)
    pooled = head.attention(probes, patches, patches, attn_mask=bias, need_weights=False)[0]
    return pooled + head.mlp(head.layernorm(pooled))


def _unit(vectors: torch.Tensor) -> np.ndarray:
    return torch.nn.functional.normalize(vectors, dim=-1).cpu().numpy()


def _detector_shape(size: Size, side: int) -> Size:
    """About `side` squared pixels, in the photo's proportions."""
    stretch = math.sqrt(min(max(size[0] / size[1], 1 / _LONGEST_ASPECT), _LONGEST_ASPECT))
    width, height = (round(side * s / _DETECTOR_STRIDE) for s in (stretch, 1 / stretch))
    return width * _DETECTOR_STRIDE, height * _DETECTOR_STRIDE


def _embed_places(siglip: Any, folder: Path, digest: str, device: Any) -> np.ndarray:
    """[S, F]. It costs as much as a hundred photos, so it is kept in Hugging Face's cache."""
    cache = huggingface_hub.cached_assets_path("tcic-jax") / f"places-{VERSION}-{digest}.npy"
    with contextlib.suppress(ValueError):
        return load_arrays(cache)[""]
    log.info("Embedding the scene names, which is done once on each machine.")
    with _loading(folder, "encoder"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    length = siglip.config.text_config.max_position_embeddings  # as SigLIP was trained
    tokenize = functools.partial(tokenizer, padding="max_length", max_length=length)
    tokens = torch.tensor(tokenize([prompt(place) for place in PLACES])["input_ids"], device=device)
    text_model = siglip.text_model.to(device)
    with torch.inference_mode():
        batches = tqdm(tokens.split(_PROMPTS_AT_ONCE), "scene names", leave=False, disable=None)
        places = np.concatenate([_unit(text_model(input_ids=b).pooler_output) for b in batches])
    content = io.BytesIO()
    np.save(content, places)
    with contextlib.suppress(OSError):  # the cache may be read-only
        write_whole(cache, content.getvalue())
    return places


def _load(auto_class: Any, folder: Path, role: str) -> tuple[Any, Any]:
    """The model and its image processor."""
    with _loading(folder, role):
        model, report = auto_class.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"it has no weights for {some_of(missing, 2)}")
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return model, processor


@contextlib.contextmanager
def _loading(folder: Path, role: str) -> Iterator[None]:
    """Without transformers' progress bars and its notes on weights that go unused."""
    settings = transformers.logging
    level, has_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    except Exception as error:  # from transformers, timm, safetensors or the tokenizer
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{folder} cannot be loaded as the {role} ({cause:.200}). Check --{role}."
        ) from error
    finally:
        settings.set_verbosity(level)
        if has_bars:
            settings.enable_progress_bar()
