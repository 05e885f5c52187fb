"""Arithmetic over columns, parsed by precedence climbing into a program for a stack."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NoReturn

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, did_you_mean

_DEEPEST_NESTING = 50

FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "cbrt": np.cbrt,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "min": np.minimum,
    "max": np.maximum,
    "pow": np.power,
}
_OPERATIONS: dict[str, np.ufunc] = FUNCTIONS | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "**": np.power,
    "negate": np.negative,
}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4, "**": 4}
_SIGN_PRECEDENCE = 3
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][\w.]*)"
    r"""|(?P<quoted>`[^`]+`|"[^"]+"|'[^']+')"""
    r"|(?P<sign>\*\*|\S)"
)

Instruction = tuple[Literal["number", "column", "operation"], str]


@dataclass(frozen=True)
class Formula:
    program: tuple[Instruction, ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(word for kind, word in self.program if kind == "column"))

    def evaluate(self, column: Callable[[str], Vector]) -> Vector:
        """NaN wherever an input is missing or the result is not a finite number."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for kind, word in self.program:
                if kind == "operation":
                    operation = _OPERATIONS[word]
                    stack[-operation.nin :] = [operation(*stack[-operation.nin :])]
                else:
                    stack.append(column(word) if kind == "column" else float(word))
        return np.where(np.isfinite(stack[0]), stack[0], np.nan)


@lru_cache(1024)
def parse(text: str) -> Formula:
    parser = _Parser(text)
    parser.expression(0, 0)
    parser.expect("")
    formula = Formula(tuple(parser.program))
    if not formula.columns:
        raise InvalidInput(f'The formula "{text}" uses no column. Name at least one.')
    return formula


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        found = [(token.lastgroup, token[0]) for token in _TOKEN.finditer(text)]
        self.pending = [(None, ""), *reversed(found)]
        self.program: list[Instruction] = []

    @property
    def next(self) -> str:
        return self.pending[-1][1]

    def expression(self, weakest: int, depth: int) -> None:
        if depth > _DEEPEST_NESTING:
            raise InvalidInput(f"A formula nests over {_DEEPEST_NESTING} deep. Split it in two.")
        self.operand(depth + 1)
        while (precedence := _PRECEDENCE.get(self.next, 0)) > weakest:
            sign = self.pending.pop()[1]
            # Powers group from the right, and all else from the left.
            self.expression(min(precedence, _SIGN_PRECEDENCE), depth + 1)
            self.program.append(("operation", sign))

    def operand(self, depth: int) -> None:
        kind, word = self.pending[-1]
        if kind in (None, "sign") and word not in ("(", "-", "+"):
            self.refuse("a number or a column")
        self.pending.pop()
        if kind == "number":
            self.program.append(("number", word))
        elif kind == "name" and self.next == "(":
            self.call(word, depth)
        elif kind != "sign":
            self.program.append(("column", word if kind == "name" else word[1:-1]))
        elif word == "(":
            self.expression(0, depth)
            self.expect(")")
        else:
            self.expression(_SIGN_PRECEDENCE, depth)
            if word == "-":
                self.program.append(("operation", "negate"))

    def call(self, name: str, depth: int) -> None:
        if name not in FUNCTIONS:
            raise InvalidInput(
                f'No function "{name}" in the formula "{self.text}". '
                f"{did_you_mean(name, FUNCTIONS)} A column's name goes in `backticks`."
            )
        for argument in range(FUNCTIONS[name].nin):
            self.expect("," if argument else "(")
            self.expression(0, depth)
        self.expect(")")
        self.program.append(("operation", name))

    def expect(self, word: str) -> None:
        if self.next != word:
            self.refuse(f'"{word}"' if word else "an operator")
        self.pending.pop()

    def refuse(self, wanted: str) -> NoReturn:
        found = f'"{self.next}"' if self.next else "its end"
        raise InvalidInput(
            f'The formula "{self.text}" has {found} where {wanted} should be. Use + - * / ^ and '
            "functions such as log, and put a name with spaces or signs in `backticks`."
        )
