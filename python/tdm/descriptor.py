"""Encodes, decodes and checks descriptors, as `tdm desc` does.

A descriptor is a dict of fields, a dict of words, 12 or 20 dwords, or text as people paste it.
"""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _native

__all__ = ["Descriptor", "Finding", "check", "decode", "encode"]

Descriptor = Mapping[str, Any] | Sequence[int] | str


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Literal["error", "warning"]
    field: str
    value: int
    limit: str
    fix: str


def _as_text(descriptor: Descriptor) -> str:
    if isinstance(descriptor, str):
        return descriptor
    if isinstance(descriptor, Mapping):
        return json.dumps(dict(descriptor), default=operator.index)
    return " ".join(hex(word) for word in descriptor)


def encode(fields: Mapping[str, Any]) -> dict[str, list[str]]:
    """The four groups of dwords, in hexadecimal. Raises ValueError for what does not fit."""
    words: dict[str, list[str]] = json.loads(_native.encode(_as_text(fields)))
    return words


def decode(words: Descriptor) -> dict[str, Any]:
    """The fields, as the hardware reads them."""
    fields: dict[str, Any] = json.loads(_native.decode(_as_text(words)))
    return fields


def check(
    descriptor: Descriptor,
    *,
    cluster: int | tuple[int, ...] | None = None,
    direction: Literal["load", "store"] | None = None,
    early_silicon: bool = False,
) -> list[Finding]:
    """Every rule that the descriptor breaks. An empty list is a pass."""
    if direction not in ("load", "store", None):
        raise ValueError(f"direction is {direction!r}; it must be 'load' or 'store'")
    sides = () if cluster is None else (cluster,) if isinstance(cluster, int) else cluster
    store = None if direction is None else direction == "store"
    found = _native.check(_as_text(descriptor), "x".join(map(str, sides)), store, early_silicon)
    return [Finding(**each) for each in json.loads(found)]
