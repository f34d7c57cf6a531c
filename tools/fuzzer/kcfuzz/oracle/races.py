"""Notices where the work-items of one launch depend on the order in which they run."""

from collections import defaultdict

from .errors import UnspecifiedError

NOBODY, SEVERAL = 0, -1


class Watch:
    """Who has touched each four bits of one memory. Work-items are numbered from 1."""

    def __init__(self, size: int) -> None:
        self.item = NOBODY
        self.readers, self.writers = [NOBODY] * 2 * size, [NOBODY] * 2 * size
        # By offset and width, the work-item and the operation of each atomic with an unused result.
        self.updates: defaultdict[tuple[int, int], set[tuple[int, str]]] = defaultdict(set)

    def note(self, offset: int, bits: int, *, is_write: bool) -> None:
        span, own = slice(offset >> 2, offset + bits >> 2), {NOBODY, self.item}
        is_only_reader = own.issuperset(self.readers[span])
        if not own.issuperset(self.writers[span]) or (is_write and not is_only_reader):
            raise UnspecifiedError("two work-items race")
        marks = self.writers if is_write else self.readers
        marks[span] = [self.item if is_only_reader else SEVERAL] * (bits >> 2)

    def finish(self) -> None:
        """Work-items may share an element if all that they do to it is one atomic operation."""
        for (offset, bits), updates in self.updates.items():
            items, operations = map(set, zip(*updates, strict=True))
            if len(items) > 1 and len(operations) > 1:
                raise UnspecifiedError("atomics that do not commute race")
            span = slice(offset >> 2, offset + bits >> 2)
            others = {*self.readers[span], *self.writers[span]} - {NOBODY}
            if others and len(others | items) > 1:
                raise UnspecifiedError("an atomic and a plain access race")
