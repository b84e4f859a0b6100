"""The versions of its libraries that OpenVLA's published code needs."""

import importlib.metadata

from arena.utils.errors import DohyoError, install_command

_TIMM = ("0.9.10", "0.9.11", "0.9.12", "0.9.16")
_FIRST_BLIND_TRANSFORMERS = (4, 50)


def check_for_openvla() -> None:
    """Refuses versions with which the model wouldn't load, or would load and then ignore its images."""
    cure = f"Install the openvla extra with: {install_command('openvla')}"
    transformers = importlib.metadata.version("transformers")
    if tuple(map(int, transformers.split(".")[:2])) >= _FIRST_BLIND_TRANSFORMERS:
        raise DohyoError(f"With Transformers {transformers}, OpenVLA gives the same action for every image. {cure}")
    try:
        timm = importlib.metadata.version("timm")
    except importlib.metadata.PackageNotFoundError:
        raise DohyoError(f"OpenVLA needs timm. {cure}") from None
    if timm not in _TIMM:
        raise DohyoError(f"OpenVLA needs timm {', '.join(_TIMM[:-1])} or {_TIMM[-1]}, and not {timm}. {cure}")
