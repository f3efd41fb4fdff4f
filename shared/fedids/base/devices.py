"""Where torch computes."""

import ctypes
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import torch

from fedids.base.errors import UserError

_M_ARENA_MAX = -8  # from glibc's malloc.h


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`, and set torch up so that a seed gives one result.

    Each torch operation gets one thread, so sums are taken in one order whatever the number of cores.
    The operations are too small to gain from more: the cores go to whole sites and blocks of flows instead.
    """
    torch.set_num_threads(1)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse (mallopt(3), M_MMAP_THRESHOLD).
    # Otherwise each step hands its tensors' memory back to the kernel, and faults it in again.
    torch.empty(31 << 20, dtype=torch.uint8)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("This PyTorch sees no CUDA device: use --device cpu, or install a CUDA build.")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda")


def share_one_heap() -> None:
    """For a process that only detects: what one thread or library frees, any other can then use."""
    pa.set_memory_pool(pa.system_memory_pool())
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Give back what glibc keeps for reuse, each thread its own."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextmanager
def borrowed_process() -> Iterator[None]:
    """Compute as `choose_device` sets things up, then leave the thread settings and random state as they were."""
    threads, deterministic = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(threads)
        if torch.are_deterministic_algorithms_enabled() != deterministic:  # setting it imports much of torch
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
