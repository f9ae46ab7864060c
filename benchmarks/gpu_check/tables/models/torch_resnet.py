"""ResNet-50, with the stride on each block's 3 by 3 convolution."""
# Without PyTorch installed, the base classes have no type.
# mypy: disallow-subclassing-any=False

from torch import Tensor, nn

from ..case import Sizes
from ..step_cases import list_resnet50_blocks


def _convolve(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _convolve(inputs, width, 1),
            nn.ReLU(inplace=True),
            _convolve(width, width, 3, stride),
            nn.ReLU(inplace=True),
            _convolve(width, 4 * width, 1),
        )
        is_same = inputs == 4 * width
        self.shortcut = nn.Identity() if is_same else _convolve(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.body(x).add_(self.shortcut(x)).relu_()
        return result


def make_resnet50(sizes: Sizes) -> nn.Module:
    width = sizes["width"]
    return nn.Sequential(
        _convolve(3, width, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *(Bottleneck(*block) for block in list_resnet50_blocks(width)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32 * width, sizes["classes"]),
    )
