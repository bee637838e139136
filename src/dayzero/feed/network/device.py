"""Training on a GPU: the choice of device, and batches that are assembled there."""

import torch

from dayzero.arrays import Tree, each_array
from dayzero.errors import InputError
from dayzero.feed.episodes import Episodes
from dayzero.feed.network.bags import Bag
from dayzero.feed.network.batches import Dealer
from dayzero.feed.network.layers import Tensor
from dayzero.feed.network.network import Scale

_HOSTS = ("cpu",)


def chosen_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        cause = "sees no GPU" if torch.backends.cuda.is_built() else "is a build for CPUs only"
        raise InputError(f"--device cuda: PyTorch {torch.__version__} {cause}. Use --device cpu or auto.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def is_accelerated(device: torch.device) -> bool:
    """Whether to use PyTorch's own operations throughout, in place of the Numba kernels."""
    return device.type not in _HOSTS


def mixed_precision(device: torch.device) -> torch.autocast:
    """Weights stay float32. bfloat16 has float32's range, so the loss needs no scaling. Older cards go without."""
    able = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=is_accelerated(device) and able)


class DeviceDealer(Dealer):
    """The tokens and a whole block live on the device, so a step copies nothing to it."""

    def __init__(self, episodes: Episodes, device: torch.device) -> None:
        self._device, self._random = device, torch.Generator(device)
        super().__init__(episodes)

    def hold(self, tree: Tree) -> Tree:
        return each_array(lambda array: torch.as_tensor(array, device=self._device), tree)

    def _take(self, tree: Tree, rows: Tensor) -> Tree:
        return each_array(lambda tensor: tensor.index_select(0, rows), tree)

    def _distinct(self, item: Tensor, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        items, places = torch.cat([item.new_zeros(1), item, history.reshape(-1)]).unique(return_inverse=True)
        places = places[1:].int()
        return items, places[: len(item)], places[len(item) :].reshape(history.shape)

    def _standardised(self, signals: Tensor, scale: Scale) -> Tensor:
        return (signals.float().clamp(scale.low, scale.high) - scale.mean) * scale.factor

    def _thinned(self, items: Tensor, dropout: float, seed: int) -> Bag:
        index, weight = self._take(self.items, items)
        kept: Tensor = torch.rand(index.shape, generator=self._random.manual_seed(seed), device=self._device) >= dropout
        return Bag(index * kept, weight / (1 - dropout))
