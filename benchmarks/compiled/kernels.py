"""The kernels that a program compiled for CUDA launches, and what each reads, writes and does."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.compiled.hlo import Computation, Instruction, Module

_FREE = {
    *("parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier"),
    *("after-all", "add-dependency", "partition-id", "replica-id"),
}
_COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-permute")
_READS_A_PART = ("slice", "dynamic-slice", "gather")
_UPDATE_OPERAND = {"dynamic-update-slice": 1, "scatter": -1}  # these write in place


class Kernel(NamedTuple):
    instruction: Instruction
    launches: int  # in one step
    bytes: int  # this and `flops` are for one launch
    flops: int = 0  # of matrix products alone
    dtype: str = "f32"  # of those products' inputs
    collective: str = ""


def kernels_of(module: Module, turns: Callable[[Instruction], int]) -> list[Kernel]:
    """`turns` says how often a loop turns, where that depends on the data."""

    def walk(computation: Computation, launches: int) -> Iterator[Kernel]:
        for instruction in computation:
            operation = instruction.operation
            if operation == "while":
                known = instruction.find(r'"known_trip_count":\{"n":"(\d+)"')
                count = int(known) if known else turns(instruction)
                yield from walk(module.called(instruction, "body"), launches * count)
                if not known:
                    yield from walk(module.called(instruction, "condition"), launches * (count + 1))
            elif operation == "call":
                yield from walk(module.called(instruction, "to_apply"), launches)
            elif operation == "async-start":
                yield from walk(module.called(instruction, "calls"), launches)
            elif operation == "conditional":
                raise ValueError(f"{instruction.name} is a branch, for which a GPU waits.")
            elif operation not in _FREE and not operation.endswith("-done"):
                yield _kernel(module, instruction, launches)

    return list(walk(module.entry, 1))


def _kernel(module: Module, instruction: Instruction, launches: int) -> Kernel:
    operands = sum(operand.bytes for operand in instruction.operands)
    if (collective := instruction.operation.removesuffix("-start")) in _COLLECTIVES:
        return Kernel(instruction, launches, operands, collective=collective)
    if instruction.operation == "fusion":
        inside = module.called(instruction, "calls")
        moved = _bytes_read(inside) + _bytes_written(inside[-1])
    else:
        inside, moved = [instruction], operands + _bytes_written(instruction)
    products = [each for each in inside if _is_product(each)]
    dtype = products[0].operands[0].shapes[0].dtype if products else "f32"
    return Kernel(instruction, launches, moved, sum(map(_flops, products)), dtype)


def _is_product(instruction: Instruction) -> bool:
    return instruction.operation == "dot" or 'target="__cublas' in instruction.attributes


def _flops(product: Instruction) -> int:
    axes = product.find(r'lhs_contracting_dim\w+(?:=\{|":\[)([^]}]*)')
    sizes = product.operands[0].shapes[0].sizes
    depth = math.prod(sizes[int(axis)] for axis in re.findall(r"\d+", axes))
    return 2 * depth * math.prod(product.shapes[0].sizes)


def _bytes_written(result: Instruction) -> int:
    if result.operation in ("tuple", "bitcast"):
        return sum(map(_bytes_written, result.operands))
    if result.operation in _UPDATE_OPERAND:
        return result.operands[_UPDATE_OPERAND[result.operation]].bytes
    if _is_product(result):  # cuBLAS also returns its scratch space
        return result.shapes[0].bytes
    return result.bytes


def _bytes_read(fused: Computation) -> int:
    """Each input is read once, and one that is only sliced or updated is not read whole."""
    needed: dict[str, int] = {}
    for user in reversed(fused):
        for place, operand in enumerate(user.operands):
            if user.operation == "bitcast":
                share = needed.get(user.name, user.bytes)
            elif place == 0 and user.operation in _READS_A_PART:
                share = user.bytes
            elif place == 0 and user.operation in _UPDATE_OPERAND:
                share = _bytes_written(user) if user.operation == "scatter" else 0
            else:
                share = operand.bytes
            needed[operand.name] = min(operand.bytes, needed.get(operand.name, 0) + share)
    return sum(needed.get(each.name, 0) for each in fused if each.operation == "parameter")
