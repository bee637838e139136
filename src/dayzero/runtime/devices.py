"""The device that a network runs on, and what happens when a GPU fails."""

import gc
import logging
import re
from collections.abc import Callable
from typing import TypeVar

import torch

from dayzero.errors import GpuError

logger = logging.getLogger(__name__)
_Result = TypeVar("_Result")
CPU = torch.device("cpu")
_GPU = torch.device("cuda")
_HOSTS = ("cpu",)
_GPU_ERRORS = (torch.OutOfMemoryError, torch.AcceleratorError, torch.cuda.DeferredCudaCallError)
# The driver and the libraries, such as cuBLAS when it has no room, fail with a plain RuntimeError.
_GPU_MESSAGE = re.compile(r"CUDA (driver )?(error|initialization|unknown error)|CU(BLAS|DNN)_STATUS_|NVIDIA driver")


def on_device(name: str, task: str, work: Callable[[torch.device], _Result]) -> _Result:
    """If the GPU fails, "auto" does the work again on the CPU, and "cuda" raises `GpuError`."""
    device = chosen_device(name)
    if device == CPU:
        return work(CPU)
    try:
        return work(device)
    except Exception as error:
        if not _is_gpu_failure(error):
            raise
        cause = ". ".join(str(error).partition("\n")[0].split(". ")[:2]).rstrip(".")  # the rest is advice on debugging
    # Outside the handler, as the error's frames hold the card's memory.
    if name == "cuda":
        raise GpuError(cause)
    logger.warning(f"The GPU failed: {cause}. {task} goes on with the CPU.")
    gc.collect()
    return work(CPU)


def check_gpu() -> None:
    """PyTorch calls a card available though it has no kernels for it, so one is run."""
    on_device("cuda", "The check", lambda device: torch.ones(1, device=device).add(1).item())


def chosen_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        cause = "sees no GPU" if torch.backends.cuda.is_built() else "is a build for CPUs only"
        raise GpuError(f"PyTorch {torch.__version__} {cause}")
    use_gpu = name != "cpu" and torch.cuda.is_available()
    return _GPU if use_gpu else CPU


def _is_gpu_failure(error: Exception) -> bool:
    return isinstance(error, _GPU_ERRORS) or (isinstance(error, RuntimeError) and bool(_GPU_MESSAGE.search(str(error))))


def is_accelerated(device: torch.device) -> bool:
    """Whether to use PyTorch's own operations throughout, in place of the Numba kernels."""
    return device.type not in _HOSTS


def mixed_precision(device: torch.device) -> torch.autocast:
    """Weights stay float32. bfloat16 has float32's range, so the loss needs no scaling. Older cards go without."""
    has_bfloat16 = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=is_accelerated(device) and has_bfloat16)
