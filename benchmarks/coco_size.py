"""Take XE and RL steps with each COCO recipe, at full width, on a small synthetic batch."""

import argparse
import sys

import numpy as np
from flax import nnx

import sfa_jax
import tcic_jax
from benchmarks.steps import stage_step
from benchmarks.synthetic import COCO_SCHEMA, coco_batch
from caption_core import NgramTable
from caption_core.family import get_config
from caption_core.modeling.model import weights_of
from caption_core.runtime.devices import Devices

RECIPES = {
    **dict.fromkeys(["tcic_coco", "tcic_coco_released", "transformer_coco"], tcic_jax.FAMILY),
    **dict.fromkeys(["sfa_coco", "updown_coco"], sfa_jax.FAMILY),
}
_IMAGES = 2


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.coco_size", description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    for recipe in parser.parse_args().recipes:
        family = RECIPES[recipe]
        config = get_config(recipe, family=family)
        model = family.build_model(config, COCO_SCHEMA, nnx.Rngs(0))
        print(f"{recipe}: {sum(w.size for w in weights_of(model).values()):,} parameters")
        for stage in ("xe", "rl"):
            step, state = stage_step(stage, config, family, model, Devices(count=1))
            for regions in (36, 100):
                batch = coco_batch(_IMAGES, regions, regions, config.data.max_words)
                table = NgramTable.build([[r[r > 0] for r in refs] for refs in batch.references])
                state, metrics = step(state, batch, *[table] * (stage == "rl"))
                loss, norm = float(metrics["loss"]), float(metrics["gradient_norm"])
                print(f"  {stage}, {regions} regions: loss {loss:.3g}, gradient norm {norm:.3g}")
                if not (np.isfinite([loss, norm]).all() and norm > 0):
                    sys.exit("That step was not finite, or had no gradient.")


if __name__ == "__main__":
    main()
