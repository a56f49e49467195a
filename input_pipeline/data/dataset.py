"""A prepared dataset, opened for reading."""

import contextlib
from collections.abc import Collection, Generator
from typing import Any

import numpy as np

from input_pipeline.data.batch import Batch, local_rows
from input_pipeline.data.loaders import LOADERS, tensor_batches
from input_pipeline.data.order import BatchPlan
from input_pipeline.data.stored_images import StoredImages
from input_pipeline.errors import UserError


class Dataset(StoredImages):
    """The folder that `prepare` writes, or the URL that `upload` copied it to.

    `dataset[i]` is image i. `batches` and `as_tf_dataset` feed training.
    """

    def batches(
        self,
        split: str = "train",
        *,
        batch_size: int,
        stage: str = "xe",
        seed: int = 0,
        start_step: int = 0,
        stop_step: int | None = None,
        captions_per_image: int = 5,
        max_words: int = 24,
        inputs: Collection[str] | None = None,
        buckets: int = 8,
        multiple: int = 1,
        host: int = 0,
        hosts: int = 1,
        loader: str = "tf.data",
    ) -> Generator[Batch, None, None]:
        """Shuffled batches of captioned images, epoch after epoch, each a function of its step.

        Args:
          split: The images to draw on.
          batch_size: Images in a global batch.
          stage: "xe" batches carry `captions`, and "rl" batches `references`.
          seed: With the stage, it fixes the order.
          start_step: The first batch to give.
          stop_step: The first batch not to give. None goes on for ever.
          captions_per_image: How many captions to draw for each image of an "xe" batch.
          max_words: Where those captions are cut.
          inputs: The fields to load. None loads all that the dataset has.
          buckets: The most distinct shapes, and so compilations, to allow.
          multiple: Masked rows fill the global batch up to a multiple of this.
          host: Which slice of each global batch to give.
          hosts: How many slices there are.
          loader: "tf.data" or "numpy". Both give the same batches.
        """
        if loader not in LOADERS:
            raise UserError(f"There is no loader {loader!r}. Choose from: {', '.join(LOADERS)}.")
        fields = tuple(self.schema.sources if inputs is None else inputs)
        plan = BatchPlan(
            self, split, batch_size, stage, seed, captions_per_image, max_words, fields, buckets
        )
        steps = range(start_step, 2**62 if stop_step is None else stop_step)
        rows = local_rows(batch_size, multiple, host, hosts)
        return _writable(LOADERS[loader](plan, steps, rows))

    def as_tf_dataset(
        self,
        split: str = "train",
        *,
        batch_size: int,
        epochs: int = 1,
        stage: str = "xe",
        seed: int = 0,
        start_step: int = 0,
        stop_step: int | None = None,
        captions_per_image: int = 5,
        max_words: int = 24,
        inputs: Collection[str] | None = None,
        buckets: int = 8,
        multiple: int = 1,
        host: int = 0,
        hosts: int = 1,
    ) -> Any:
        """What `batches` gives, as a `tf.data.Dataset` of `Batch`es with no Python in its graph.

        It ends at `stop_step`, or if that is None, at the end of epoch number `epochs`. Each epoch
        has an order of its own, which `repeat` would not give. See `batches` for the rest.
        """
        fields = tuple(self.schema.sources if inputs is None else inputs)
        plan = BatchPlan(
            self, split, batch_size, stage, seed, captions_per_image, max_words, fields, buckets
        )
        steps = range(start_step, epochs * plan.steps_per_epoch if stop_step is None else stop_step)
        return tensor_batches(plan, local_rows(batch_size, multiple, host, hosts)).of(steps)


def _writable(batches: Generator[Batch, None, None]) -> Generator[Batch, None, None]:
    with contextlib.closing(batches):
        for batch in batches:
            yield Batch(*(np.require(array, requirements="W") for array in batch))
