"""Output layers besides `nnx.Linear`: by a table such as the embeddings', and a frozen one."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from flax import nnx
from jaxtyping import Array, Float

from caption_core.modeling.matmul import product


class TiedOutput(NamedTuple):
    """Serves as a model's `output`, from a property: `TiedOutput(self.words.embedding[...])`."""

    table: Float[Array, "V D"]
    bias: Float[Array, " V"] | None = None

    def __call__(self, states: Float[Array, "*n D"]) -> Float[Array, "*n V"]:
        logits = product("...d,vd->...v", states, self.table)
        return logits if self.bias is None else logits + self.bias

    @property
    def kernel(self) -> Float[Array, "D V"]:
        return self.table.T

    @property
    def in_features(self) -> int:
        return self.table.shape[1]

    @property
    def out_features(self) -> int:
        return self.table.shape[0]


class FrozenOutput(NamedTuple):
    """Its `matrix` is a pytree that is never trained, and so may hold its weights in any way."""

    matrix: Callable[..., Array]  # from [rows, D] to [rows, V]
    bias: Float[Array, " V"]
    in_features: int

    def __call__(self, states: Float[Array, "*n D"]) -> Float[Array, "*n V"]:
        logits = self.matrix(states.reshape(-1, self.in_features)) + self.bias
        return logits.reshape(*states.shape[:-1], -1)

    @property
    def out_features(self) -> int:
        return len(self.bias)


Output: TypeAlias = nnx.Linear | TiedOutput | FrozenOutput
