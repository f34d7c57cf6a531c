"""Why the oracle may have no answer."""

from typing import TypeVar

Wanted = TypeVar("Wanted")


class NoAnswerError(Exception):
    pass


class InvalidError(NoAnswerError):
    """The program is wrong, or uses a part of the language that the oracle lacks."""


class UnspecifiedError(NoAnswerError):
    """The program is valid, but the manual does not give it one result."""


def expect(value: object, kind: type[Wanted]) -> Wanted:
    if not isinstance(value, kind):
        raise InvalidError(f"expected {kind.__name__}, but got {value}")
    return value
