"""The names and the files of the shipped policies.

`pretrained:NAME` is a policy's newest version, and `pretrained:NAME-vN` is version N for good. To replace a released
policy, rename its file to `NAME-vN.npz`, and raise its number in `VERSIONS`.
"""

from collections.abc import Mapping
from pathlib import Path

from selfplay.config.bodies import PUSHER

PREFIX = "pretrained:"
FOLDER = Path(__file__).parent / "pretrained"
Versions = Mapping[str, int]
"""The newest version of each policy at some time. A policy that isn't listed was at version 1."""
VERSIONS: Versions = {"walk": 2, "strike": 2, "sumo": 2, "soccer": 2}


def _files(*stems: str) -> dict[str, str]:
    replaced = [f"{stem}-v{version}" for stem in stems for version in range(1, VERSIONS.get(stem, 1))]
    return {PREFIX + stem: f"{stem}.npz" for stem in (*stems, *replaced)}


SHIPPED = {PUSHER: "pusher.npz"} | _files(
    "walk", "getup", "steer", "strike", "sumo", "soccer", "ase", "skills", "boxing"
)
"""The file of each policy, under one name."""
GUIDES = _files("guide", "two_faced")


def usual_name(name: str) -> str:
    """Drops the number from the name of a policy's newest version. Any other name is returned as it is."""
    plain, _, version = name.rpartition("-v")
    return plain if _has_versions(plain) and version == str(_version(plain, VERSIONS)) else name


def is_shipped(name: str) -> bool:
    return usual_name(name) in SHIPPED


def as_of(versions: Versions, names: str) -> str:
    """Returns the present name of the policy that a name meant under `versions`. A pair `A,B` gives a pair."""

    def present(name: str) -> str:
        plain = name.strip()
        return usual_name(f"{plain}-v{_version(plain, versions)}" if _has_versions(plain) else name)

    return ",".join(map(present, names.split(",")))


def _has_versions(name: str) -> bool:
    return name.startswith(PREFIX) and "-" not in name and name in SHIPPED | GUIDES


def _version(name: str, versions: Versions) -> int:
    return versions.get(name.removeprefix(PREFIX), 1)
