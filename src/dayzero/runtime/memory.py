"""Give freed memory back to the system."""

import ctypes
import sys


def release_freed() -> None:
    """glibc keeps freed blocks that lie between live ones, and neither Python's objects nor Polars can reuse them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # musl has none
        trim(ctypes.c_size_t(0))
