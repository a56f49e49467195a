"""`tcic-jax score`, as `python -m caption_core.score`."""

from caption_core.commands import score
from input_pipeline.flags import alone

main = alone("caption_core.score", score.__doc__, score.add_arguments, score.run)
if __name__ == "__main__":
    main()
