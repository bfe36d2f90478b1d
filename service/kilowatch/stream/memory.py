"""How a process that handles batch after batch should treat its memory."""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
YOUNG_OBJECTS = 100_000  # more than a batch makes, so that they are gone before a collection


def settle_memory() -> None:
    """Call once everything is loaded."""
    gc.freeze()  # what was imported lives for ever: spare the collector the visits
    gc.set_threshold(YOUNG_OBJECTS)
    if platform.libc_ver()[0] == "glibc":
        # It would hand each batch's memory back to the kernel, and fault it in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 64 << 20)
        libc.mallopt(M_MMAP_THRESHOLD, 16 << 20)
