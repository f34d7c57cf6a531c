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
    private: set[str]


OPEN, CLOSE, END = "<(", ")>", "end of file"
TOKEN = re.compile(
    r'//.*|"[^"]*"|\d+\.\d+|\w+|\.\.|[-=]>|&&|\|\||(?<= )(?:<<|>>|[<>])=?|[-+*/%&|^=!]=|\S'
)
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
        file = File([], {}, set())
        while self.peek() != END:
            is_private = self.accept("private")
            declaration: Term | Routine
            if self.accept("import"):
                imported = self.next().strip('"')
                name = self.name() if self.accept("as") else ""
                self.require(";")
                if not name:
                    file.imports.append(imported)
                    continue
                declaration, is_private = Term("import", name, (Term("file", imported),)), True
            elif self.peek() in ("struct", "enum"):
                kind, name = self.next(), self.name()
                generics = self.listed(self.generic, CLOSE) if self.accept(OPEN) else ()
                self.require("{")
                head = (Term("generics", "", generics),) * (kind == "struct")
                declaration = Term(kind, name, (*head, *self.listed(self.binding, "}")))
            elif self.peek() in ("const", "type"):
                declaration = self.statement()
                name = declaration.text
            else:
                name, declaration = self.routine()
            file.declarations[name] = declaration
            if is_private:
                file.private.add(name)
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
        parameters = self.listed(self.parameter, ")")
        result = self.type() if self.accept("->") else ABSENT
        return name, Routine(kind, attributes, generics, parameters, result, self.block())

    def binding(self, value: Callable[[], Term] | None = None) -> Term:
        name = self.name()
        type_ = self.type() if self.accept(":") else ABSENT
        return Term("binding", name, (type_, value() if value and self.accept("=") else ABSENT))

    def parameter(self) -> Term:
        return self.binding(self.expression)

    def generic(self) -> Term:
        return self.binding(self.argument)

    def argument(self) -> Term:
        return self.type() if self.peek() == "[" else self.expression()

    def path(self) -> Term:
        name = self.name()
        return Term("path", name, self.listed(self.argument, CLOSE) if self.accept(OPEN) else ())

    def member(self, base: Term) -> Term:
        """What follows a dot."""
        _, name, arguments = self.path()
        return Term("field", name, (base, *arguments))

    def type(self) -> Term:
        """An element's type is the first part, and the text is "mut" if it can be written."""
        if self.accept("fn"):
            self.require("(")
            parameters = self.listed(self.type, ")")
            self.require("->")
            return Term("fn type", "", (self.type(), *parameters))
        if self.accept("inout"):
            return Term("inout", "", (self.type(),))
        if self.accept("("):
            return Term("tuple", "", self.listed(self.type, ")"))
        if not self.accept("["):
            path = self.path()
            return self.member(path) if self.accept(".") else path
        sizes, text = self.listed(self.expression, "]"), "mut" * self.accept("mut")
        kind = "tensor type" if text or len(sizes) > 1 else "array type"
        return Term(kind if sizes else "view type", text, (self.type(), *sizes))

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
        if self.accept("while"):
            condition = self.expression()
            return Term("while", "", (self.block(), condition))
        if self.accept("for"):
            return self.for_loop()
        if self.accept("match"):
            subject, arms = self.expression(), []
            self.require("{")
            while not self.accept("}"):
                patterns = self.listed(self.expression, "=>")
                arms.append(Term("arm", "", (self.block(), *patterns)))
                self.accept(",")
            return Term("match", "", (subject, *arms))
        statement = self.simple_statement()
        self.require(";")
        return statement

    def for_loop(self) -> Term:
        """The body is the first part of every loop."""
        name = self.name()
        self.require("in")
        if self.accept("group"):
            self.require("(")
            (bounds,) = self.listed(self.index, ")")
            return Term("group for", name, (self.block(), *bounds.parts))
        bounds = self.index()
        step = self.expression() if self.accept("step") else Term("number", "1")
        return Term("for", name, (self.block(), *bounds.parts, step))

    def simple_statement(self) -> Term:
        if self.peek() in ("let", "var", "shared", "const", "type"):
            kind = self.next()
            if self.accept("("):
                names = self.listed(self.path, ")")
                type_ = self.type() if self.accept(":") else ABSENT
                self.require("=")
                return Term("unpack", "", (Term(kind, "", (type_, self.expression())), *names))
            return self.binding(self.type if kind == "type" else self.expression)._replace(
                kind=kind
            )
        if self.peek() in ("return", "break", "continue"):
            return Term(self.next(), "", () if self.peek() == ";" else (self.expression(),))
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
        while True:
            is_name = term.kind in ("path", "field")
            if self.accept("."):
                term = self.member(term)
            elif self.accept("["):
                indices = self.listed(self.index, "]")
                is_view = any(index.kind == "range" for index in indices)
                term = Term("slice" if is_view else "index", "", (term, *indices))
            elif is_name and self.accept("("):
                term = Term("call", "", (term, *self.listed(self.expression, ")")))
            elif is_name and self.peek(2) == ":" and self.accept("{"):
                term = Term("record", "", (term, *self.listed(self.field, "}")))
            else:
                return term

    def index(self) -> Term:
        first = ABSENT if self.peek() == ".." else self.expression()
        if not self.accept(".."):
            return first
        return Term(
            "range", "", (first, ABSENT if self.peek() in ("]", ",") else self.expression())
        )

    def side(self) -> Term:
        """Of an `if` expression."""
        if self.peek() == "if":
            return self.primary()
        self.require("{")
        value = self.expression()
        self.require("}")
        return value

    def primary(self) -> Term:
        if self.peek()[0].isdigit():
            return Term("number", self.next())
        if self.accept("["):
            return Term("array", "", self.listed(self.expression, "]"))
        if self.accept("("):
            parts = self.listed(self.expression, ")")
            return parts[0] if len(parts) == 1 else Term("tuple", "", parts)
        if self.accept("if"):
            condition, then = self.expression(), self.side()
            self.require("else")
            return Term("choice", "", (condition, then, self.side()))
        return self.path()

    def field(self) -> Term:
        name = self.name()
        self.require(":")
        return Term("member", name, (self.expression(),))


@functools.lru_cache(maxsize=16)
def parse(text: str) -> File:
    return Parser(text).file()
