"""Reads the arguments in the files that `--flagfile` names. A file has one argument on each line, as in Abseil."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from arena.utils.errors import DohyoError
from selfplay.utils.files import absolute

MAX_BYTES = 2**20
MAX_ARGUMENTS = 5_000
"""The limits on bytes and on arguments apply to all of a command's flag files together."""
MAX_DEPTH = 100
_QUOTED = r"""(?<![^\s=])(?:"[^"]*"|'[^']*')"""


class FlagFiles:
    """Reads one command's flag files."""

    def __init__(self) -> None:
        self._bytes = self._arguments = 0
        self._split_lines: list[tuple[Path, str, list[str]]] = []

    def expand(self, arguments: Iterable[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
        """Yields the arguments, with each `--flagfile` replaced by the arguments in its file."""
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
            if len(within) == MAX_DEPTH:
                raise DohyoError(f"Flag files can be nested {MAX_DEPTH} deep, and {path} is deeper.")
            yield from self.expand(self._words(path), (*within, path))

    def hint(self, message: str) -> str:
        """Returns advice on quoting if the error `message` names a word that was split off a line, or else nothing."""
        for path, text, words in self._split_lines:
            if any(re.search(rf"['/]{re.escape(word)}(?![\w/])", message) for word in words):
                return (
                    f"\nIn {path}, {text[:100]!r} counts as {len(words)} arguments."
                    " If a name in it has spaces, put the name in quotes."
                )
        return ""

    def _words(self, path: Path) -> Iterator[str]:
        for line in self._read(path).splitlines():
            for word in self._split(line, path):
                self._arguments += 1
                if self._arguments > MAX_ARGUMENTS:
                    raise DohyoError(f"Flag files can hold {MAX_ARGUMENTS:,} arguments in all, and {path} passes that.")
                yield word

    def _read(self, path: Path) -> str:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            self._bytes += len(content)
            if self._bytes > MAX_BYTES:
                raise DohyoError(f"Flag files can hold {MAX_BYTES >> 20} MiB in all, and {path} passes that limit.")
            text = content.decode(
                "utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
            )
        except OSError as error:
            raise DohyoError(f"Can't read the flag file {path}: {error.strerror}.") from error
        except UnicodeError as error:
            raise DohyoError(f"The flag file {path} isn't UTF-8 or UTF-16 text. Save it as UTF-8.") from error
        if "\0" in text:
            raise DohyoError(f"The flag file {path} holds a NUL character, so it isn't plain text. Save it as UTF-8.")
        return text

    def _split(self, line: str, path: Path) -> Iterator[str]:
        """Splits a line into arguments. A flag's value runs to a comment or the next flag, so it can hold spaces."""
        line = re.sub(rf"({_QUOTED})|^\s*//.*|(?:^|\s)#.*|\s\\\s*$", lambda found: found[1] or "", line)
        for piece in map(str.strip, re.findall(rf"(?:{_QUOTED}|(?!\s--).)+", line)):
            if flag := re.fullmatch(r"(--[^\s=]+)(?:\s*=\s*|\s+)(.*)", piece):
                yield f"{flag[1]}={_unquote(flag[2])}"
                continue
            words = [_unquote(word) for word in re.findall(rf"{_QUOTED}|\S+", piece)]
            if len(words) > 1 and _names_a_file(piece):
                words = [piece]
            elif len(words) > 1:
                self._split_lines.append((path, piece, words))
            yield from words


def _names_a_file(text: str) -> bool:
    """Whether the text names an existing file or folder, possibly followed by `@STEP`."""
    run, _, moment = text.rpartition("@")
    names = [text, run] if re.fullmatch(r"[\d_.e]+%?", moment) else [text]
    return any(os.path.exists(os.path.expanduser(name)) for name in names)


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
