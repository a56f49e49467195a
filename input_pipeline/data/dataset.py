"""A prepared dataset, opened for reading."""

import functools
from collections.abc import Collection, Generator

from input_pipeline.data.batch import Batch
from input_pipeline.data.loaders import LOADERS
from input_pipeline.data.order import BatchPlan
from input_pipeline.data.stored_images import StoredImages
from input_pipeline.errors import UserError


class Dataset(StoredImages):
    """The folder that `prepare` writes: `dataset[i]` is image i, and `batches` feeds training."""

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
        plan = BatchPlan(
            self,
            split=split,
            batch_size=batch_size,
            stage=stage,
            seed=seed,
            captions_per_image=captions_per_image,
            max_words=max_words,
            inputs=tuple(self.schema.sources if inputs is None else inputs),
            buckets=buckets,
        )
        batch_at = functools.partial(plan.batch, multiple=multiple, host=host, hosts=hosts)
        steps = range(start_step, 2**62 if stop_step is None else stop_step)
        return LOADERS[loader](batch_at, steps)
