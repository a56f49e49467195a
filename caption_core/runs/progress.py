"""All that the training loop remembers besides the weights and the optimiser."""

import dataclasses


@dataclasses.dataclass
class Progress:
    stage: str
    step: int = 0
    validated_step: int = 0
    stale_validations: int = 0  # since the stage's best
    best_steps: dict[str, int] = dataclasses.field(default_factory=dict)  # by stage
    best_score: float = -1.0  # of this stage
    earlier_score: float = -1.0  # the best of the stage before
    skipped: int = 0  # this stage's updates that were not finite
    skipped_in_a_row: int = 0
    unlogged_sums: dict[str, float] = dataclasses.field(default_factory=dict)
    unlogged_steps: int = 0  # those in the sums
    log_lines: int = 0

    def next_stage(self, stage: str) -> "Progress":
        return Progress(
            stage,
            best_steps=self.best_steps,
            earlier_score=self.best_score,
            log_lines=self.log_lines,
        )
