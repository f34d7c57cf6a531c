"""Parses the manual's grammar into trees.

The grammar lets `<` and `>` be brackets or operators. Here an operator has a space before it and a
bracket has none, which the generators keep to.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .errors import InvalidError


class Term(NamedTuple):
    """An expression, a type or a statement. What its parts are shows where it is parsed."""

    kind: str
    text: str = ""
    parts: tuple["Term", ...] = ()


ABSENT = Term("absent")


@dataclass(frozen=True)
class Routine:
    # "fn", "kernel" or "recipe".
    kind: str
    attributes: dict[str, tuple[Term, ...]]
    # Both are "binding" terms.
    generics: tuple[Term, ...]
    parameters: tuple[Term, ...]
    result: Term
    body: Term


@dataclass(frozen=True)
class File:
    imports: list[str]
    declarations: dict[str, Term | Routine]


OPEN, CLOSE, END = "<(", ")>", "end of file"
TOKEN = re.compile(r'//.*|"[^"]*"|\w+|\.\.|->|&&|\|\||(?<= )(?:<<|>>|[<>])=?|[-+*/%&|^=!]=|\S')
LOOSEST_FIRST = ["||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %"]
PRECEDENCE = {op: level for level, ops in enumerate(LOOSEST_FIRST) for op in ops.split()}
ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}


def tokens_of(text: str) -> list[str]:
    tokens = []
    for match in TOKEN.finditer(text):
        if match[0] in ("<", ">") and text[match.start() - 1] != " ":
            tokens.append(OPEN if match[0] == "<" else CLOSE)
        elif not match[0].startswith("//"):
            tokens.append(match[0])
    return tokens


class Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [*tokens_of(text), END, END, END]
        self.at = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead]

    def next(self) -> str:
        if self.peek() == END:
            raise InvalidError("the file ends early")
        self.at += 1
        return self.peek(-1)

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.next())

    def require(self, token: str) -> None:
        if not self.accept(token):
            raise InvalidError(f"expected '{token}', but got '{self.peek()}'")

    def name(self) -> str:
        if not self.peek().isidentifier():
            raise InvalidError(f"expected a name, but got '{self.peek()}'")
        return self.next()

    def listed(self, item: Callable[[], Term], close: str) -> tuple[Term, ...]:
        items = []
        while not self.accept(close):
            items.append(item())
            if self.peek() != close:
                self.require(",")
        return tuple(items)

    def file(self) -> File:
        file = File([], {})
        while self.peek() != END:
            if self.accept("import"):
                file.imports.append(self.next().strip('"'))
                self.require(";")
            elif self.accept("struct"):
                name = self.name()
                self.require("{")
                file.declarations[name] = Term("struct", name, self.listed(self.binding, "}"))
            elif self.peek() in ("const", "type"):
                declaration = self.statement()
                file.declarations[declaration.text] = declaration
            else:
                name, routine = self.routine()
                file.declarations[name] = routine
        return file

    def attributes(self) -> dict[str, tuple[Term, ...]]:
        attributes = {}
        while self.accept("@"):
            name = self.name()
            attributes[name] = self.listed(self.expression, ")") if self.accept("(") else ()
        return attributes

    def routine(self) -> tuple[str, Routine]:
        attributes, kind, name = self.attributes(), self.name(), self.name()
        generics = self.listed(self.generic, CLOSE) if self.accept(OPEN) else ()
        self.require("(")
        parameters = self.listed(self.binding, ")")
        result = self.type() if self.accept("->") else ABSENT
        return name, Routine(kind, attributes, generics, parameters, result, self.block())

    def binding(self, value: Callable[[], Term] | None = None) -> Term:
        name = self.name()
        type_ = self.type() if self.accept(":") else ABSENT
        return Term("binding", name, (type_, value() if value and self.accept("=") else ABSENT))

    def generic(self) -> Term:
        return self.binding(self.argument)

    def argument(self) -> Term:
        return self.type() if self.peek() == "[" else self.expression()

    def path(self) -> Term:
        name = self.name()
        return Term("path", name, self.listed(self.argument, CLOSE) if self.accept(OPEN) else ())

    def type(self) -> Term:
        if self.accept("fn"):
            self.require("(")
            parameters = self.listed(self.type, ")")
            self.require("->")
            return Term("fn type", "", (self.type(), *parameters))
        if not self.accept("["):
            return self.path()
        if self.accept("]"):
            self.accept("mut")
            return Term("view type", "", (self.type(),))
        length = self.expression()
        self.require("]")
        return Term("array type", "", (length, self.type()))

    def block(self) -> Term:
        self.require("{")
        statements = []
        while not self.accept("}"):
            statements.append(self.statement())
        return Term("block", "", tuple(statements))

    def statement(self) -> Term:
        self.attributes()
        if self.peek() == "{":
            return self.block()
        if self.peek() == "const" and self.peek(1) == "if":
            self.next()
        if self.accept("if"):
            condition, then = self.expression(), self.block()
            otherwise = self.statement() if self.accept("else") else Term("block")
            return Term("if", "", (condition, then, otherwise))
        if self.accept("for"):
            name = self.name()
            self.require("in")
            begin = self.expression()
            self.require("..")
            end = self.expression()
            step = self.expression() if self.accept("step") else Term("number", "1")
            return Term("for", name, (begin, end, step, self.block()))
        statement = self.simple_statement()
        self.require(";")
        return statement

    def simple_statement(self) -> Term:
        if self.peek() in ("let", "var", "shared", "const", "type"):
            kind = self.next()
            return self.binding(self.type if kind == "type" else self.expression)._replace(
                kind=kind
            )
        if self.accept("return"):
            return Term("return", "", (ABSENT if self.peek() == ";" else self.expression(),))
        target = self.expression()
        if self.peek() not in ASSIGNMENTS:
            return target
        return Term("assign", self.next().removesuffix("="), (target, self.expression()))

    def expression(self, loosest: int = 0) -> Term:
        left = self.unary()
        while PRECEDENCE.get(self.peek(), -1) >= loosest:
            operator = self.next()
            left = Term("binary", operator, (left, self.expression(PRECEDENCE[operator] + 1)))
        return left

    def unary(self) -> Term:
        if self.peek() in ("-", "~", "!"):
            return Term("unary", self.next(), (self.unary(),))
        term = self.primary()
        while self.peek() in (".", "["):
            if self.next() == ".":
                term = Term("field", self.name(), (term,))
                continue
            first = ABSENT if self.peek() == ".." else self.expression()
            if self.accept(".."):
                end = ABSENT if self.peek() == "]" else self.expression()
                term = Term("slice", "", (term, first, end))
            else:
                term = Term("index", "", (term, first))
            self.require("]")
        return term

    def primary(self) -> Term:
        if self.peek()[0].isdigit():
            return Term("number", self.next())
        if self.accept("["):
            return Term("array", "", self.listed(self.expression, "]"))
        if self.accept("("):
            inner = self.expression()
            self.require(")")
            return inner
        path = self.path()
        if self.accept("("):
            return Term("call", "", (path, *self.listed(self.expression, ")")))
        if self.peek() == "{" and self.peek(2) == ":":
            self.next()
            return Term("record", "", (path, *self.listed(self.field, "}")))
        return path

    def field(self) -> Term:
        name = self.name()
        self.require(":")
        return Term("member", name, (self.expression(),))


@functools.lru_cache(maxsize=16)
def parse(text: str) -> File:
    return Parser(text).file()
