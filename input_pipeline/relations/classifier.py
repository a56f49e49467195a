"""A trained relation classifier: its files, and the scene graph that it gives an image."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.data.assets import Assets
from input_pipeline.errors import UserError, log, some_of
from input_pipeline.imports import require_flax
from input_pipeline.json_files import Location, check_format, write_json
from input_pipeline.readers.records import FIXED_LABELS, MAX_RELATIONS, Arrays
from input_pipeline.readers.relation_annotations import plain_name

if TYPE_CHECKING:
    from input_pipeline.relations.network import Pairs

FORMAT = "tcic-jax relation model"
VERSION = 1
NAME = "relation classifier"
_DOCUMENT, _ARRAYS = "relations.json", "relations.npz"
_PAIRS_AT_ONCE = 256  # one shape, so one compilation, and the same result in any company
_NOT_AN_OBJECT = -1
# COCO's names for things that VRD and Visual Genome name otherwise.
_SYNONYMS = {
    "backpack": "bag", "bicycle": "bike", "cell phone": "phone", "couch": "sofa",
    "dining table": "table", "fire hydrant": "hydrant", "handbag": "bag", "potted plant": "plant",
    "sports ball": "ball", "teddy bear": "bear", "tv": "monitor", "wine glass": "cup",
}  # fmt: skip


def is_learned(source: Any) -> bool:
    return isinstance(source, dict) and source.get("name") == NAME


@dataclasses.dataclass(frozen=True)
class RelationClassifier:
    """
    Attributes:
      labels: The names of labels 1 and up. Label 0 is the unknown one.
      predicates: Their names.
      arrays: The network's weights by dotted name, and "triplets": rows of subject's label,
        object's label, predicate and count, which give the prior.
    """

    labels: tuple[str, ...]
    predicates: tuple[str, ...]
    arrays: Arrays

    @functools.cached_property
    def source(self) -> dict[str, str]:
        digest = hashlib.sha256(json.dumps([self.labels, self.predicates]).encode())
        for name in sorted(self.arrays):
            digest.update(self.arrays[name].tobytes())
        return {"name": NAME, "weights": digest.hexdigest()[:16]}

    def save(self, folder: Location) -> None:
        names = {"labels": self.labels, "predicates": self.predicates}
        document = {"format": FORMAT, "version": VERSION, "source": self.source, **names}
        folder.mkdir(exist_ok=True)
        write_json(folder / _DOCUMENT, document, indent=1)
        np.savez_compressed(folder / _ARRAYS, allow_pickle=False, **self.arrays)

    @classmethod
    def load(cls, assets: Assets) -> "RelationClassifier":
        """From what `train_relations` wrote, or from the assets of a dataset or a run."""
        if _DOCUMENT not in assets:
            raise UserError(
                f"{assets} holds no relation model: it has no {_DOCUMENT}. Give the --out folder "
                "of `tcic-jax train-relations`."
            )
        document = assets.document(_DOCUMENT)
        check_format(f"{assets}/{_DOCUMENT}", document, FORMAT, VERSION)
        labels, predicates = (tuple(document.get(key, ())) for key in ("labels", "predicates"))
        model = cls(labels, predicates, assets.arrays(_ARRAYS))
        if model.source != document.get("source"):
            raise assets.damaged(_ARRAYS)
        return model

    def numbers_of(self, names: Sequence[str]) -> np.ndarray:
        """The model's label for each of a detector's: its own, its synonym's, or 0 for unknown."""
        number_of = {label: number for number, label in enumerate(self.labels, 1)}
        number_of |= dict.fromkeys(FIXED_LABELS, _NOT_AN_OBJECT)
        plain = [plain_name(name) for name in names]
        return np.array([number_of.get(n, number_of.get(_SYNONYMS.get(n, n), 0)) for n in plain])

    def counts(self) -> np.ndarray:
        labels = len(self.labels) + 1
        counts = np.zeros((labels, labels, len(self.predicates)), np.float32)
        *place, count = self.arrays["triplets"].T
        counts[tuple(place)] = count
        return counts

    def classify(self, pairs: "Pairs") -> tuple[np.ndarray, np.ndarray]:
        """Each pair's best predicate, and the log-probability that it is related by that one."""
        count = len(pairs.labels)
        padded = [np.pad(a, [(0, -count % _PAIRS_AT_ONCE), (0, 0)]) for a in pairs]
        results = [
            self._program(type(pairs)(*(a[start : start + _PAIRS_AT_ONCE] for a in padded)))
            for start in range(0, count, _PAIRS_AT_ONCE)
        ]
        predicates, scores = (np.concatenate(part)[:count] for part in zip(*results, strict=True))
        return predicates, scores

    @functools.cached_property
    def _program(self) -> Callable:
        import jax
        from flax import nnx, traverse_util

        from input_pipeline.relations.network import RelationNetwork, log_prior

        counts = self.counts()
        outline = nnx.eval_shape(lambda: RelationNetwork(*counts.shape[1:], rngs=nnx.Rngs(0)))
        weights = {name: array for name, array in self.arrays.items() if name != "triplets"}

        @jax.jit
        def classify(weights: Any, counts: jax.Array, pairs: "Pairs") -> tuple:
            network = nnx.merge(nnx.graphdef(outline), weights)
            with jax.default_matmul_precision("float32"):  # the same graphs on any device
                related, logits = network(pairs, log_prior(counts, pairs.labels))
            score = jax.nn.log_sigmoid(related) + jax.nn.log_softmax(logits).max(axis=1)
            return logits.argmax(axis=1), score

        nested = traverse_util.unflatten_dict(weights, sep=".")
        return functools.partial(classify, *jax.device_put((nested, counts)))

    def graph(self, boxes: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """Each object's likeliest relation; rows of (subject, predicate, object).

        `labels` are from `numbers_of`. Detectors list their surest regions first, so the first
        `MAX_RELATIONS` objects take part.
        """
        require_flax()
        from input_pipeline.relations.network import Pairs, pair_geometry

        labels = np.zeros(len(boxes), np.int32) if labels is None else labels.astype(np.int32)
        things = np.flatnonzero(labels != _NOT_AN_OBJECT)[:MAX_RELATIONS]
        if len(things) < 2:
            return np.zeros((0, 3), np.int32)
        ends = things[np.argwhere(~np.eye(len(things), dtype=bool))]
        predicates, scores = self.classify(
            Pairs(labels[ends], pair_geometry(boxes[ends[:, 0]], boxes[ends[:, 1]]))
        )
        others = len(things) - 1
        best = scores.reshape(-1, others).argmax(axis=1) + others * np.arange(len(things))
        return np.stack([ends[best, 0], predicates[best], ends[best, 1]], axis=1).astype(np.int32)

    def tell_of_unknown(self, labels: np.ndarray | None, names: Sequence[str]) -> None:
        """Of all the regions' `labels`, which have these `names`."""
        if labels is None:
            log.warning("The regions have no labels, so their relations rest on the boxes alone.")
            return
        numbers, seen = self.numbers_of(names), np.bincount(labels, minlength=len(names))
        if unknown := [n for n in np.argsort(-seen, kind="stable") if seen[n] and not numbers[n]]:
            log.info(
                f"The relation model takes {seen[unknown].sum() / seen[numbers >= 0].sum():.1%} of "
                f"the objects as unknown: {some_of([names[n] for n in unknown])}"
            )
