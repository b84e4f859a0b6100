"""The format of messages: a line of JSON, and then the raw bytes of a tree whose shapes the reader knows."""

import json
import math
import zlib
from typing import Any, TypeVar

import jax
import numpy as np

FORMAT = 1
MAX_BYTES = 500_000_000  # Redis takes no more than 512 MiB in one value.
T = TypeVar("T")
_LONGEST_HEADER = 4096


class MalformedError(Exception):
    pass


def pack(header: dict[str, Any], tree: Any) -> bytes:
    body = b"".join(leaf.tobytes() for leaf in map(np.asarray, jax.device_get(jax.tree.leaves(tree))))
    return json.dumps(header | {"format": FORMAT, "crc32": zlib.crc32(body)}).encode() + b"\n" + body


def read_header(message: bytes, **types: type) -> dict[str, Any]:
    """Reads a message's header. Each keyword names a field that the header must have, and gives its type."""
    try:
        header = json.loads(message[: message.index(b"\n", 0, _LONGEST_HEADER)])
        if all(type(header[name]) is kind for name, kind in (types | {"format": int, "crc32": int}).items()):
            return header
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise MalformedError from error
    raise MalformedError


def unpack(message: bytes, like: T) -> T:
    header = read_header(message)
    body = memoryview(message)[message.index(b"\n") + 1 :]
    if (header["format"], len(body), header["crc32"]) != (FORMAT, size_of(like), zlib.crc32(body)):
        raise MalformedError
    leaves = []
    offset = 0
    for leaf in jax.tree.leaves(like):
        values = np.frombuffer(body, leaf.dtype, math.prod(leaf.shape), offset)
        leaves.append((values.view(np.uint8) > 0 if leaf.dtype == bool else values.copy()).reshape(leaf.shape))
        offset += values.nbytes
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def size_of(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
