"""Reads a pickle of plain data and NumPy's arrays of numbers, without running any code that it names."""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from arena.utils.errors import DohyoError

_DAMAGE = (pickle.UnpicklingError, ValueError, TypeError, LookupError, AttributeError, EOFError, OverflowError)


class _RefusedError(Exception):
    """Raised with a description of what a pickle holds that is not allowed."""


def loads(content: bytes, path: Path) -> Any:
    """Returns the data in a pickle. `path` is used only in error messages."""
    try:
        for code, argument, _ in pickletools.genops(content):
            if code.name.endswith("PUT") and not (isinstance(argument, int) and argument <= len(content)):
                raise ValueError("its memo is larger than it is")
        return _Unpickler(io.BytesIO(content), encoding="latin1").load()  # Python 2's arrays need this encoding.
    except _RefusedError as error:
        raise DohyoError(
            f"{path} {str(error)[:200]}. A motion's pickle may hold only dicts, lists, text, numbers and NumPy's arrays"
            " of numbers: save anything else with .tolist()."
        ) from None
    except _DAMAGE as error:
        raise DohyoError(f"{path} is not a pickle, or it is cut off ({str(error)[:200]}).") from None


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """NumPy's own functions trust their arguments, so a pickle gets replacements that check them."""
        full_name = f"{module}.{name}".replace("numpy.core.", "numpy._core.")
        if full_name not in _STAND_INS:
            raise _RefusedError(f"names code ({full_name}), which opening it would run")
        return lambda *arguments: _STAND_INS[full_name](*arguments)  # It is new, since a pickle can modify it.


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufU":
            raise _RefusedError(f"holds an array of the type {self.dtype.name}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        _, shape, kind, is_fortran, data = state
        super().__setstate__((1, shape, kind.dtype, is_fortran, data))


def _from_buffer(data: bytes, kind: _Dtype, shape: tuple[int, ...] = (), order: Any = "C") -> np.ndarray:
    if not isinstance(data, bytes | bytearray):
        raise TypeError("an array has no bytes")
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order).view(_Array)


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,  # It is only ever an argument of `_reconstruct`.
    "numpy._core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy._core.multiarray.scalar": lambda kind, data: _from_buffer(data, kind).item(),
    "numpy._core.numeric._frombuffer": _from_buffer,
    # Protocols 0 to 2 write bytes as calls of these.
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),
    "__builtin__.bytes": lambda: b"",
}
