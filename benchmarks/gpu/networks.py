"""The networks that the loaders feed, and one step of their training."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Consumer = Callable[[Tensor, Tensor], None]
"""Takes a batch's float images and its labels, both on the device."""


def small_network() -> nn.Module:
    """Six convolutions for 32 x 32 images, as in the networks that learn CIFAR-10 within a minute."""
    layers: list[nn.Module] = []
    for before, width in (3, 64), (64, 128), (128, 256):
        layers += [
            nn.Conv2d(before, width, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        ]
        layers += [nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))


def training_step(network: nn.Module, device: torch.device) -> Consumer:
    """A step of SGD with the channels last. On CUDA it runs in bfloat16, which many CPUs only emulate."""
    torch.backends.cudnn.benchmark = True
    network.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)

    def step(images: Tensor, labels: Tensor) -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            logits = network(images.contiguous(memory_format=torch.channels_last))
            loss = nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step
