"""`--flagfile`: arguments read from a file, one to a line, as in Abseil."""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from arena.errors import DohyoError
from selfplay.files import absolute

MAX_BYTES = 2**20


def expand(arguments: Sequence[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """`arguments`, with each flag file replaced by what it holds."""
    rest = iter(arguments)
    for argument in rest:
        flag, equals, name = argument.partition("=")
        if flag != "--flagfile":
            yield argument
            continue
        if not (name := name if equals else next(rest, "")):
            raise DohyoError("--flagfile needs the name of a file.")
        path = absolute(name)
        if within and not path.exists():
            path = absolute(within[-1].parent / name)
        if path in within:
            raise DohyoError(f"The flag file {path} includes itself.")
        yield from expand([word for line in _read(path).splitlines() for word in _split(line)], (*within, path))


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise DohyoError(f"The flag file {path} is over {MAX_BYTES >> 20} MiB, which is the limit.")
        return content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except OSError as error:
        raise DohyoError(f"Can't read the flag file {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise DohyoError(f"The flag file {path} isn't UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def _split(line: str) -> Iterator[str]:
    """A value runs to the end of its line, to a comment or to the next flag, so spaces need no quotes."""
    quoted = r"""(?<![^\s=])(?:"[^"]*"|'[^']*')"""
    line = re.sub(rf"({quoted})|^\s*//.*|(?:^|\s)#.*|\s\\\s*$", lambda found: found[1] or "", line).strip()
    for piece in re.findall(rf"(?:{quoted}|(?!\s+--).)+", line):
        if flag := re.fullmatch(r"\s*(--[^\s=]+)(?:\s*=\s*|\s+)(.*)", piece):
            yield f"{flag[1]}={_unquote(flag[2])}"
        else:
            yield from map(_unquote, re.findall(rf"{quoted}|\S+", piece))


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
