"""Which encoder nodes may attend to which (Eq. 7). Nodes are themes, objects, then relations."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int


def graph_mask(
    kind: str, themes: int, regions: int, relations: Int[Array, "B R 3"]
) -> Bool[Array, "B M M"]:
    """True where a query (row) may see a key (column). Padding is the caller's to mask.

    "subject" is the paper's text: an object sees only the relations that it is the subject of.
    "incident" is the authors' code: an object and a relation see each other when the object is
    either end of it, and a relation sees no other relation.
    """
    images, count, _ = relations.shape
    region = jnp.arange(regions)[:, None]
    is_subject = region == relations[:, None, :, 0]  # [B, N, R]
    is_end = is_subject | (region == relations[:, None, :, 2])

    objects, predicates = slice(themes, themes + regions), slice(themes + regions, None)
    mask = jnp.ones((images, themes + regions + count, themes + regions + count), bool)
    if kind == "subject":
        return mask.at[:, objects, predicates].set(is_subject)
    mask = mask.at[:, objects, predicates].set(is_end)
    mask = mask.at[:, predicates, objects].set(is_end.swapaxes(1, 2))
    return mask.at[:, predicates, predicates].set(jnp.eye(count, dtype=bool))
