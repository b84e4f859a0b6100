"""Reads and writes Dohyo's `.npz` files. Each holds arrays and a JSON header, and opens without pickle."""

import contextlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from arena.utils.errors import DohyoError

REPLAY_FORMAT = 1
REPLAY_BYTES = 2**32
_HEADER_BYTES = 2**24
_LONG_HEADER = 2**16  # characters. NumPy takes four bytes for each, and a header may hold a robot's meshes.
_DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def encode(header: dict[str, Any], arrays: Mapping[str, Any], compressed: bool = False) -> bytes:
    """Returns the bytes of an archive. The `header` must give its `kind` and its `format` number."""
    text = json.dumps(header)
    save = np.savez_compressed if compressed or len(text) > _LONG_HEADER else np.savez
    save(buffer := io.BytesIO(), allow_pickle=False, header=text, **arrays)
    return buffer.getvalue()


def read(path: Path, kind: str, newest: int, max_bytes: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the header and the arrays. Call it within `explaining_damage`, which turns failures into clear errors."""
    with path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise DohyoError(f"{path} unpacks to more than {max_bytes >> 20:,} MiB, the limit for a {kind}.")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    header = json.loads(str(arrays.pop("header")))
    check_header(path, header, kind, newest)
    return header, arrays


def kind_of(path: Path, expected: str) -> str:
    """Returns the kind that an archive's header states.

    `expected` names the kind in the error for an unreadable file.
    """
    with explaining_damage(path, expected), zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        with archive.open(members["header"]) as header:
            return json.loads(str(np.load(io.BytesIO(header.read(_HEADER_BYTES)))))["kind"]


def check_header(path: Path, header: dict[str, Any], kind: str, newest: int) -> None:
    """Refuses a file of another kind, or with a format number above `newest`."""
    if header["kind"] != kind:
        raise DohyoError(f"{path} is a {header['kind']}, not a {kind}.")
    if header["format"] > newest:
        raise DohyoError(
            f"{path} has {kind} format {header['format']}, and this Dohyo reads up to {newest}. Upgrade it."
        )


@contextlib.contextmanager
def explaining_damage(path: Path, kind: str, *also: type[Exception]) -> Iterator[None]:
    """Turns the errors of reading a missing or damaged file into a `DohyoError`. `also` lists more errors to catch."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    try:
        yield
    except DohyoError:
        raise
    except FileNotFoundError:
        raise DohyoError(f"There is no {kind} at {path}.") from None
    except damage as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise DohyoError(f"{path} is not a Dohyo {kind}, or it is damaged ({cause}).") from error
