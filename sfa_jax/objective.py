"""SFA's cross-entropy stage (Eq. 25)."""

import dataclasses

from jaxtyping import Array

from caption_core.config import settings
from caption_core.modeling.dropout import Dropout
from caption_core.modeling.losses import Sums, count_tokens, cross_entropy
from input_pipeline import Batch
from sfa_jax.model import SFA


@dataclasses.dataclass(frozen=True)
class SFAObjective:
    """L = gamma L¹ + (1 - gamma) L², each summed over tokens, to be divided by their count.

    Attributes:
      label_smoothing: The share of each target that is spread over the vocabulary.
      first_head_weight: gamma. L¹ is the first LSTM's cross-entropy (Eq. 10), and L² the second's.
    """

    label_smoothing: float
    first_head_weight: float

    def __post_init__(self) -> None:
        rules = dict.fromkeys(["label_smoothing", "first_head_weight"], settings.RATE)
        settings.check_values(self, rules, "loss.")

    def __call__(self, model: SFA, batch: Batch, key: Array | None) -> Sums:
        dropout, captions, gamma = Dropout(key), batch.captions, self.first_head_weight
        memory = model.encode(batch, dropout)
        first, second = model.both_states(memory, captions, dropout)

        def head_loss(states: Array) -> Array:
            return cross_entropy(*model.readout(memory, states), captions, self.label_smoothing)

        terms = {"second_head": head_loss(second)}
        loss = (1 - gamma) * terms["second_head"]
        if gamma:
            terms["first_head"] = head_loss(first)
            loss += gamma * terms["first_head"]
        return Sums(loss, count_tokens(captions), terms)
