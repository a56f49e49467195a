"""A compiled program's counts, and the bound on speed that follows from them."""

import collections
import math
from typing import Any, NamedTuple

from benchmarks.compiled import hlo
from benchmarks.compiled.cards import Card
from benchmarks.compiled.kernels import Kernel, kernels_of
from benchmarks.compiled.programs import Program
from benchmarks.steps import compiled_peak

_LAUNCH_SECONDS = 2e-6


class Counts(NamedTuple):
    """For one step, on each card."""

    memory: int
    kernels: list[Kernel]
    host_waits: int  # turns of loops whose end the host must read from the card

    @property
    def launches(self) -> int:
        return sum(kernel.launches for kernel in self.kernels)

    @property
    def bytes_moved(self) -> int:
        return sum(k.launches * k.bytes for k in self.kernels if not k.collective)

    @property
    def flops(self) -> int:
        return sum(kernel.launches * kernel.flops for kernel in self.kernels)

    @property
    def collectives(self) -> list[Kernel]:
        return [kernel for kernel in self.kernels if kernel.collective]

    def least_seconds(self, card: Card, cards: int) -> float:
        """Each kernel takes the longest of its launch, its memory traffic and its products."""

        def seconds(kernel: Kernel) -> float:
            if kernel.collective:  # a ring sends each byte out and back
                return 2 * (cards - 1) / cards * kernel.bytes / card.link_bytes_per_second
            products = kernel.flops / card.flops.get(kernel.dtype, card.flops["f32"])
            return max(_LAUNCH_SECONDS, kernel.bytes / card.bytes_per_second, products)

        return sum(kernel.launches * seconds(kernel) for kernel in self.kernels)


def count(compiled: Any, program: Program) -> Counts:
    """Decoding loops take their most turns, and the loss's loop those that it has words for."""
    waits = []

    def turns(loop: hlo.Instruction) -> int:
        chunks = loop.find(r"up_to_(\d+)_chunks")
        waits.append(math.ceil(int(chunks) * program.token_share) if chunks else program.max_words)
        return waits[-1]

    kernels = kernels_of(hlo.parse(compiled.as_text()), turns)
    return Counts(compiled_peak(compiled), kernels, sum(waits))


def heaviest(counts: Counts, rows: int) -> str:
    """Kernels by the JAX operation that they came from and their results, by bytes moved."""
    moved: collections.Counter[str] = collections.Counter()
    launches: collections.Counter[str] = collections.Counter()
    for kernel in counts.kernels:
        instruction = kernel.instruction
        origin = "/".join(instruction.find(r'op_name="([^"]*)"').split("/")[-3:])
        results = " ".join(f"{s.dtype}{list(s.sizes)}" for s in instruction.shapes[:3])
        name = f"{origin or instruction.operation} -> {results}"
        moved[name] += kernel.launches * kernel.bytes
        launches[name] += kernel.launches
    return "\n".join(
        f"{size / 1e6:9,.0f} MB {launches[name]:5} x  {name}"
        for name, size in moved.most_common(rows)
    )
