"""How many of a user's batches are run."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mixprec._errors import Error, count, wrong_type

MOST_FROM_A_STREAM = 16


class BatchSource:
    """It can be gone through once, and holds no batch itself. A dict is one batch."""

    def __init__(self, source: Any, most: int | None, notes: dict[str, None]) -> None:
        is_one = isinstance(source, str) or hasattr(source, "shape") and hasattr(source, "dtype")
        if is_one or not isinstance(source, Iterable):
            raise wrong_type(source, "a list of batches; write [batch] for a single one")
        self.source = [source] if isinstance(source, Mapping) else source
        self.most = None if isinstance(self.source, Sequence) else MOST_FROM_A_STREAM
        self.most = self.most if most is None else count(most, "max_batches")
        self.notes = notes

    def most_to_come(self) -> int:
        length = len(self.source) if isinstance(self.source, Sequence) else math.inf
        return int(min(length, math.inf if self.most is None else self.most))

    def __iter__(self) -> Iterator[Any]:
        taken = 0
        for batch in itertools.islice(self.source, self.most):
            taken += 1
            yield batch
        if not taken:
            raise Error("there are no batches; pass at least one")
        if taken == self.most and taken != getattr(self.source, "__len__", lambda: None)():
            self.notes[f"Only the first {taken} batches were run; max_batches sets that."] = None
