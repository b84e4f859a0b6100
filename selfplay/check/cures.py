"""The likely cure of a failure, judged by what its process printed."""

import re

HANG = (
    "It may be waiting for a device that another process holds, for a slow disk, or for the other hosts of a TPU pod."
    " If only one engine hangs, avoid it with --config.engine."
)
_REPORT = "Try the versions in constraints.txt, or another --config.engine, and put this output in a bug report."
_CURES = {  # The first that matches is given.
    r"No space left|Disk quota exceeded|Read-only file system": (
        "Free some space, or set TMPDIR and XDG_CACHE_HOME to folders that have room."
    ),
    r"RESOURCE_EXHAUSTED|out.of.memory|Failed to allocate|MemoryError|bad_alloc|\nKilled": (
        "The memory is full. Stop other programs that use the device, or lower --worlds and then --config.num_envs."
    ),
    r"TPU is already in use|libtpu_lockfile|Device or resource busy": (
        "Another process holds the accelerator. Stop it, or restart the notebook that imported JAX."
    ),
    r"driver version is insufficient|CUDA_ERROR_(SYSTEM_DRIVER_MISMATCH|UNSUPPORTED_PTX)|no kernel image": (
        "The NVIDIA driver or the GPU is too old for this CUDA. Update the driver, or install JAX for an older CUDA."
    ),
    r"(cudnn|cublas|cusolver|cusparse|libdevice|ptxas).*(not found|fail|mismatch|error)": (
        "JAX may be loading another CUDA's libraries. Unset LD_LIBRARY_PATH, and install the extra `cuda` again."
    ),
    r"Unable to initialize backend|CUDA_ERROR_NO_DEVICE": (
        "JAX can't start. Check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES, and install the extra `cuda` or `tpu`."
    ),
    r"Unknown flags? in XLA_FLAGS": "Remove the flag that this version of XLA doesn't know from XLA_FLAGS.",
    r"ModuleNotFoundError|ImportError|undefined symbol": (
        "A library is missing or doesn't fit the others. Install Dohyo in a new environment, with -c constraints.txt."
    ),
    r"Illegal instruction": (
        "The compile cache may be from another kind of processor. Delete ~/.cache/dohyo, or give each machine its own"
        " XDG_CACHE_HOME."
    ),
}


def suggest(output: str) -> str:
    return next((cure for pattern, cure in _CURES.items() if re.search(pattern, output, re.IGNORECASE)), _REPORT)
