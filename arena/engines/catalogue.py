"""The engines by name, and what each needs of the machine."""

import pkgutil
from types import ModuleType

import jax

from arena.engines.base import Engine
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError, needing_extra
from arena.utils.registry import Registry

ENGINES = Registry(
    "engine",
    {
        "simd": "arena.engines.simd.engine:SimdEngine",
        "warp": "arena.engines.warp:WarpEngine",
        "mjx": "arena.engines.mjx:MjxEngine",
        "native": "arena.engines.native:NativeEngine",
    },
)
ENGINE_NAMES = tuple(ENGINES)


def build_engine(name: str, scene: Scene, max_worlds: int) -> Engine:
    """Builds the engine of that name. It raises `UnsupportedError` if the engine can't run the scene."""
    _check_machine(name)
    return pkgutil.resolve_name(ENGINES[name])(scene, max_worlds)


def find_obstacle(name: str) -> str | None:
    """Says why this machine can't run the engine, and what to do about it. Returns None if it can."""
    try:
        _check_machine(name)
    except DohyoError as error:
        return str(error)
    return None


def _check_machine(name: str) -> None:
    if name == "warp":
        _check_for_warp()
    if name == "native":
        _check_for_callbacks()


def _check_for_callbacks() -> None:
    try:
        jax.local_devices(backend="cpu")
    except RuntimeError:
        raise DohyoError("The engine native needs JAX's CPU backend too. Add `,cpu` to JAX_PLATFORMS.") from None


def _check_for_warp() -> None:
    device = jax.local_devices()[0]
    if device.platform != "cpu" and "cuda" not in device.client.platform_version.lower():
        raise DohyoError(
            f"The engine warp needs an NVIDIA GPU, and this is a {device.device_kind}. Use another engine."
        )
    warp = _import_warp()
    if device.platform == "cpu":
        return
    try:
        has_cuda = warp.is_cuda_available()
    except (OSError, RuntimeError) as error:  # This call starts Warp, which loads its library and makes its cache.
        raise DohyoError(
            f"Warp can't start ({error}). Set WARP_CACHE_PATH to a folder that can be written, install Warp again, or"
            " use another engine."
        ) from error
    if not has_cuda:
        raise DohyoError(
            "Warp can't use this GPU. Its wheel needs NVIDIA's driver R580 or newer. Upgrade the driver, install"
            " Warp's build for CUDA 12, or use another engine."
        )
    architecture = int(device.compute_capability.replace(".", ""))
    oldest = min(warp.get_cuda_supported_archs(), default=0)
    if architecture < oldest:
        raise DohyoError(
            f"This build of Warp needs a GPU of sm_{oldest} or newer, and the {device.device_kind} is"
            f" sm_{architecture}. Install Warp's build for CUDA 12, or use another engine."
        )


def _import_warp() -> ModuleType:
    with needing_extra("warp"):
        import warp
    warp.config.log_level = warp.LOG_WARNING
    return warp
