"""Reads the text of a compiled XLA program."""

import math
import re
from typing import NamedTuple

_COMPUTATION = re.compile(r"(ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([a-z-]+)\((.*?)\)(.*)")
_ARRAY = re.compile(r"([a-z]\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")


class Shape(NamedTuple):
    dtype: str  # XLA's name, such as "bf16"
    sizes: tuple[int, ...]

    @property
    def bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)  # "pred" names none, and takes a byte
        return math.prod(self.sizes) * (int(bits[0]) if bits else 8) // 8


class Instruction(NamedTuple):
    name: str
    shapes: list[Shape]  # several, for a tuple
    operation: str
    operands: list["Instruction"]
    attributes: str

    @property
    def bytes(self) -> int:
        return sum(shape.bytes for shape in self.shapes)

    def find(self, pattern: str) -> str:
        """The pattern's group among the attributes, or ""."""
        found = re.search(pattern, self.attributes)
        return found[1] if found else ""


Computation = list[Instruction]  # in the order in which they run; the result is last


class Module(NamedTuple):
    entry: Computation
    computations: dict[str, Computation]

    def called(self, instruction: Instruction, attribute: str) -> Computation:
        return self.computations[instruction.find(rf"\b{attribute}=%([\w.-]+)")]


def parse(text: str) -> Module:
    """`text` is a compiled program's `as_text()`."""
    named: dict[str, dict[str, Instruction]] = {}
    entry, current = "", {}
    for line in text.splitlines():
        if header := _COMPUTATION.match(line):
            current = named[header[2]] = {}
            entry = header[2] if header[1] else entry
        elif found := _INSTRUCTION.match(line):
            name, result, operation, operands, attributes = found.groups()
            shapes = [
                Shape(dtype, tuple(map(int, re.findall(r"\d+", sizes))))
                for dtype, sizes in _ARRAY.findall(result)
            ]
            inputs = [current[operand] for operand in _NAME.findall(operands)]
            current[name] = Instruction(name, shapes, operation, inputs, attributes)
        elif line.lstrip().startswith(("%", "ROOT ")):
            raise ValueError(f"XLA has changed how it prints a program: {line[:200]}")
    computations = {name: list(instructions.values()) for name, instructions in named.items()}
    return Module(computations[entry], computations)
