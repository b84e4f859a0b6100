import os
import resource
import signal
import threading


def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)


def hang():
    threading.Event().wait()


def exhaust_memory():
    raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 GiB.\nA long table follows.")
