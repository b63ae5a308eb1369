"""Dividing a run among the jobs of a CI matrix."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Shard(NamedTuple):
    number: int = 1
    total: int = 1

    @staticmethod
    def parse(text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError(f"a shard is I/N with I from 1 to N, such as 2/8; got {text!r}")
        return Shard(int(match[1]), int(match[2]))

    def of(self, items: Sequence[T]) -> Sequence[T]:
        """Dealt out by name, so that machines agree whatever order they list the items in."""
        return items if self.total == 1 else sorted(items, key=str)[self.number - 1 :: self.total]


def plan_digest(names: Iterable[object]) -> str:
    """What shards compare to know that they are parts of one run."""
    return hashlib.sha256("\n".join(sorted(map(str, names))).encode(errors="replace")).hexdigest()[:16]
