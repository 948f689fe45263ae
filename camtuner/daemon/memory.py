"""Keeps the daemon's resident memory close to the memory that it actually uses."""

import ctypes
from contextlib import suppress

import cv2

# The parameter numbers of glibc's mallopt(3).
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8


def limit_memory_usage() -> None:
    """Configures OpenCV and the C allocator for low memory use. Call it before starting any thread."""
    cv2.setNumThreads(1)  # Each camera already has its own thread.
    # By default, glibc keeps one arena for each thread, and each stays as large as its peak number of images. The
    # thresholds let a single arena reuse image buffers: mapping new pages for each would take half of the CPU time.
    with suppress(AttributeError):  # Other C libraries have no mallopt, and no per-thread arenas to limit.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 4 << 20)
        mallopt(M_TRIM_THRESHOLD, 16 << 20)


def release_free_memory() -> None:
    """Returns free heap pages to the operating system.

    Call it after work that leaves gaps in the heap which no image buffer will reuse, such as loading models.
    """
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
