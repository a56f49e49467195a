"""A program that saves raw gradients under several layouts: OUT DATASET LAYOUT... [ADDRESS ID]."""

import sys

import jax
import numpy as np

from caption_core.runtime.devices import Devices
from caption_core.training import stage as stage_module
from caption_core.training.first_weights import first_weights
from input_pipeline import Dataset
from tests.support import KEEP_GRADIENT, PACKAGES, tiny_config


def main(out, dataset_path, layouts, address=None, process=None):
    if address:
        jax.distributed.initialize(
            address,
            2,
            int(process),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    stage_module.make_optimizer = lambda *_: KEEP_GRADIENT
    dataset, found = Dataset(dataset_path), {}
    for family, package in PACKAGES.items():
        # Eleven images divide among no number of devices.
        config = tiny_config(
            family, dataset, model__dropout=0.0, xe__batch_size=11, rl__batch_size=11
        )
        if family == "tcic":
            config.rl.update(temperature=0.5, advantage="standardised")
            config.rl.reward.update(bleu4=0.5, length=0.1)
        else:
            config.rl.update(candidates="beam", samples=3)
        weights = first_weights(config, package.FAMILY, dataset)
        for layout in layouts.split(","):
            parallelism, count = layout.split("-")
            devices = Devices(parallelism, int(count))
            for name in ("xe", "rl"):
                stage = stage_module.Stage(name, config, package.FAMILY, dataset, devices)
                state, _ = stage.step(stage.initial_state(weights), next(stage.batches(0)))
                gradients = jax.tree.leaves(devices.fetch(state.optimizer_state))
                found[f"{family} {name} {layout}"] = np.concatenate([g.ravel() for g in gradients])
    if jax.process_index() == 0:
        np.savez(out, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
