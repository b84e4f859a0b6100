"""Reads YAML, and refuses content that PyYAML would silently drop or would take too long to expand."""

from pathlib import Path
from typing import Any

import yaml

from arena.utils.errors import DohyoError

MAX_BYTES = 2**20
MAX_VALUES = 500_000
"""The most values that a file may have once every alias is expanded."""


def read(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise DohyoError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a data set's list.")
    content = path.read_bytes()
    try:
        loader = yaml.SafeLoader(content)
        if (root := loader.get_single_node()) is None:
            return None
        _count(root, {}, path)
        return loader.construct_document(root)
    except DohyoError:
        raise
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # PyYAML's word for a control character
            cause = f"has the control character U+{error.character:04X}, which YAML doesn't allow. Delete it"
        else:
            line = content.count(b"\n", 0, error.position) + 1
            cause = f"is not UTF-8 text, from line {line}. Save it with the encoding UTF-8"
        raise DohyoError(f"{path} {cause}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise DohyoError(f"{path} is not YAML: {cause[:300]}{_hint(content)}") from None


def _hint(content: bytes) -> str:
    """Names a character that looks like a space and isn't one, as in text copied from a web page."""
    for number, line in enumerate(content.splitlines(), start=1):
        if "\N{NO-BREAK SPACE}".encode() in line or line.lstrip(b" ").startswith(b"\t"):
            return f"\nLine {number} has a tab or a no-break space. Use plain spaces."
    return ""


def _count(node: yaml.Node, counts: dict[yaml.Node, int], path: Path) -> int:
    """Counts the values in a node with its aliases expanded. Each node is checked on its first visit."""
    if node not in counts:
        counts[node] = MAX_VALUES  # This placeholder makes a node that contains itself exceed the limit.
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node, path)
            children = [child for pair in node.value for child in pair]
        counts[node] = 1 + sum(_count(child, counts, path) for child in children)
    if counts[node] >= MAX_VALUES:
        raise DohyoError(
            f"{path}, line {node.start_mark.line + 1}: with its aliases written out this has over {MAX_VALUES:,}"
            " values, the limit for a data set's list."
        )
    return counts[node]


def _refuse_repeated_keys(mapping: yaml.MappingNode, path: Path) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":  # Every merge key takes effect.
            line = key.start_mark.line + 1
            if key.value in lines:
                raise DohyoError(
                    f"{path}, line {line}: the key {key.value[:40]!r} is repeated from line {lines[key.value]}. Join"
                    " the two, or delete one."
                )
            lines[key.value] = line
