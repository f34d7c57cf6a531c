"""Cuts a failing case down, one edit at a time, for as long as it fails in the same way."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from .tree import Block, Node, mentions, walk
from .values import one

# A list within the tree, and what to try in place of its contents.
Edit = tuple[list[Any], list[Any]]


class Shrinkable(Protocol):
    @property
    def source(self) -> str: ...

    @property
    def roots(self) -> list[Node | Block]: ...


Subject = TypeVar("Subject", bound=Shrinkable)


def block_edits(block: Block) -> Iterator[Edit]:
    """Drops runs of statements, long ones first, and then unwraps branches and loops."""
    statements = block.statements
    run = len(statements)
    while run > 0:
        for start in reversed(range(0, len(statements), run)):
            yield statements, statements[:start] + statements[start + run :]
        run //= 2
    for statement in [*statements]:
        for inner in statement.parts:
            if isinstance(inner, Block) and statement in statements:
                at = statements.index(statement)
                yield statements, [*statements[:at], *inner.statements, *statements[at + 1 :]]


def expression_edits(expression: Node) -> Iterator[Edit]:
    """Puts a constant, or a part of the same type, in the place of an expression."""
    assert expression.type is not None
    yield expression.parts, [one(expression.type)]
    parts = [n for n in walk(expression) if isinstance(n, Node) and n.type == expression.type]
    for part in sorted(parts[1:], key=lambda part: len(str(part)))[:6]:
        yield expression.parts, [*part.parts]


def names_resolve(case: Shrinkable, original: str) -> bool:
    """A quick way to see that the compiler would reject an edit."""
    declaration = re.compile(r"\b(?:let|var|shared|for) (\w+)")
    source = case.source
    lost = set(declaration.findall(original)) - set(declaration.findall(source))
    return not any(mentions(source, name) for name in lost)


def shrink(case: Subject, still_fails: Callable[[Subject], bool]) -> None:
    """Changes the case in place."""
    original = case.source
    tried = {original}
    roots = case.roots

    def cost() -> tuple[int, int]:
        source = case.source
        nodes = sum(1 for root in roots for _ in walk(root))
        return source.count(";") + nodes, len(source)

    def attempt(target: list[Any], contents: list[Any]) -> bool:
        before, old = cost(), [*target]
        target[:] = contents
        if (source := case.source) not in tried and cost() < before:
            tried.add(source)
            if names_resolve(case, original) and still_fails(case):
                return True
        target[:] = old
        return False

    def visit(tree: Node | Block, *, expressions: bool) -> bool:
        progress = False
        if isinstance(tree, Block):
            for edit in block_edits(tree):
                progress |= attempt(*edit)
        elif expressions and tree.type is not None:
            progress = any(attempt(*edit) for edit in expression_edits(tree))
        for child in tree.statements if isinstance(tree, Block) else tree.parts:
            if not isinstance(child, str):
                progress |= visit(child, expressions=expressions)
        return progress

    def sweep(*, expressions: bool) -> bool:
        return sum(visit(root, expressions=expressions) for root in roots) > 0

    while sweep(expressions=False) or sweep(expressions=True):
        pass
