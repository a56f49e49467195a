"""An output layer that scores each token by a row of a table, such as the embeddings'."""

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


Output: TypeAlias = nnx.Linear | TiedOutput
