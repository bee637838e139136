"""The device that a network trains on."""

import torch

from dayzero.errors import InputError

_HOSTS = ("cpu",)


def chosen_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        cause = "sees no GPU" if torch.backends.cuda.is_built() else "is a build for CPUs only"
        raise InputError(f"--device cuda: PyTorch {torch.__version__} {cause}. Use --device cpu or auto.")
    use_gpu = name != "cpu" and torch.cuda.is_available()
    return torch.device("cuda" if use_gpu else "cpu")


def is_accelerated(device: torch.device) -> bool:
    """Whether to use PyTorch's own operations throughout, in place of the Numba kernels."""
    return device.type not in _HOSTS


def mixed_precision(device: torch.device) -> torch.autocast:
    """Weights stay float32. bfloat16 has float32's range, so the loss needs no scaling. Older cards go without."""
    has_bfloat16 = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=is_accelerated(device) and has_bfloat16)
