"""Ops of every kind at seeded random sizes, with their gradients, to fit kernel models to."""

import math
import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
MOST_ELEMENTS = 1 << 28


class Sweep(random.Random):
    """Each public method runs one case."""

    def _size(self, least: float, most: float, multiple: int = 1) -> int:
        size = math.exp(self.uniform(math.log(least), math.log(max(most, least))))
        return max(round(size / multiple), 1) * multiple

    def _width(self, least: int, most: int) -> int:
        """As models have them: a small number times a power of two."""
        size = self._size(least, most)
        return self._size(size, size, max(2 ** (size.bit_length() - 3), 1))

    def _tensor(self, *shape: int, dtype: torch.dtype, is_nhwc: bool = False) -> Tensor:
        layout = torch.channels_last if is_nhwc else torch.contiguous_format
        tensor = torch.empty(shape, dtype=dtype, device="cuda", memory_format=layout)
        # Then a small one is in the cache.
        if tensor.nbytes < 1 << 23 and self.random() < 0.6:
            tensor.zero_()
        return tensor

    def _rows(self, least: int = 128, most: int = 16384, *, may_be_odd: bool = False) -> Tensor:
        length = (
            self._size(least, most)
            if may_be_odd and self.random() < 0.4
            else self._width(least, most)
        )
        rows = self._size(max(16, 2**16 / length), MOST_ELEMENTS / length)
        return self._tensor(rows, length, dtype=self.choice([BF16, F32]))

    def _indices(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.int64, device="cuda")

    def _differentiate(self, function: Callable[..., Tensor], *inputs: Tensor) -> None:
        result = function(*(each.requires_grad_() for each in inputs))
        torch.autograd.grad(result, inputs, torch.empty_like(result))

    def maps(self) -> None:
        x = self._rows()
        y = torch.empty_like(x)
        name = self.choice(["relu", "gelu", "silu", "sigmoid", "tanh", "dropout", "hardtanh"])
        cases: list[Callable[[], object]] = [
            lambda: x + y,
            lambda: x.add_(y),
            lambda: x * 0.5,
            lambda: x.pow(2),
            lambda: x / y,
            lambda: x.exp(),
            lambda: x.neg(),
            lambda: x.fill_(1),
            lambda: x.clone(),
            lambda: torch.where(x > 0, x, y),
            *[lambda: self._differentiate(getattr(functional, name), x)] * 4,
        ]
        self.choice(cases)()

    def casts(self) -> None:
        x = self._rows()
        other = F32 if x.dtype == BF16 else BF16
        y = torch.empty_like(x, dtype=other)
        cases: list[Callable[[], object]] = [
            *[lambda: x.to(other)] * 3,
            lambda: x + y,
            lambda: x * y[0],
            lambda: (
                x.view(-1, 1, 2, x.shape[1] // 2)
                .transpose(0, 2)
                .to(other, memory_format=torch.contiguous_format)
            ),
            lambda: x[:, : x.shape[1] // 2] * y[:, : x.shape[1] // 2],
        ]
        self.choice(cases)()

    def strided_maps(self) -> None:
        heads, width = self.choice([4, 8, 12, 16, 32]), self.choice([32, 64, 128])
        tokens = self._size(64, 4096)
        batch = self._size(1, MOST_ELEMENTS / 2 / heads / width / tokens)
        x = self._tensor(batch, tokens, heads, width, dtype=self.choice([BF16, BF16, F32]))
        flat, turned = x.view(batch * tokens, -1), x.transpose(1, 2)
        table = torch.empty(1, 1, tokens, width, dtype=x.dtype, device="cuda")
        cases: list[Callable[[], object]] = [
            turned.contiguous,
            lambda: turned * table,
            lambda: turned + torch.empty(turned.shape, dtype=x.dtype, device="cuda"),
            lambda: -turned[..., width // 2 :],
            lambda: flat * flat[0],
            lambda: flat * torch.empty(len(flat), 1, dtype=x.dtype, device="cuda"),
            lambda: flat[:, :1].expand_as(flat) / 3,
            lambda: turned[:, : heads // 4, None].expand(-1, -1, 4, -1, -1).contiguous(),
            lambda: torch.empty_like(x)[..., : width // 2].copy_(x[..., width // 2 :]),
            lambda: turned.contiguous().add_(table[0, 0, :heads, :1, None]),
            lambda: torch.cat([turned[..., width // 2 :].neg(), turned[..., : width // 2]], -1),
            lambda: torch.cat([flat[:, :width], flat], 1),
            lambda: torch.cat([x, torch.empty_like(x)][:: self.choice([1, -1])], self.randrange(4)),
            lambda: torch.cat([flat[:1], flat]),
            flat.T.contiguous,
            x.permute(0, 2, 3, 1).contiguous,
            lambda: flat.T + torch.empty(flat.T.shape, dtype=x.dtype, device="cuda"),
            lambda: x.roll((3, 3), (1, 2)),
            lambda: x.flip(1),
        ]
        self.choice(cases)()

    def sums(self) -> None:
        x = self._rows(32, 65536)
        cases: list[Callable[[], object]] = [
            lambda: x.mean(-1),
            lambda: x.sum(-1, keepdim=True),
            lambda: x.sum(0),
            lambda: x.sum(0),
            lambda: x[: len(x) // 4 * 4].view(-1, 4, x.shape[1]).sum(1),
            x.sum,
            x.norm,
            lambda: x.argmax(-1),
        ]
        self.choice(cases)()

    def norms(self) -> None:
        x = self._rows(64, 8192)
        weight, bias, shape = torch.empty_like(x[0]), torch.empty_like(x[0]), x.shape[1:]
        if self.random() < 0.65:
            self._differentiate(
                lambda x, w, b: functional.layer_norm(x, shape, w, b), x, weight, bias
            )
        else:
            self._differentiate(lambda x, w: functional.rms_norm(x, list(shape), w), x, weight)

    def softmaxes(self) -> None:
        x = self._rows(*self.choice([(8, 2048), (1025, 9000), (9300, 200_000)]), may_be_odd=True)
        function = (
            torch.log_softmax if x.shape[1] > 20_000 or self.random() < 0.2 else torch.softmax
        )
        self._differentiate(lambda x: function(x, -1), x)

    def losses(self) -> None:
        x = self._rows(1000, 130_000)
        self._differentiate(lambda x: functional.nll_loss(x, self._indices(len(x))), x)

    def _images(self, dtype: torch.dtype, *, is_nhwc: bool, channels: int = 0) -> Tensor:
        side = self.choice([7, 14, 14, 28, 28, 56, 56, 112, 32, 64])
        channels = channels or self._width(max(16, 800 // side), 20000 // side)
        batch = self._width(4, max(min(512, MOST_ELEMENTS // channels // side**2), 4))
        return self._tensor(batch, channels, side, side, dtype=dtype, is_nhwc=is_nhwc)

    def batch_norms(self) -> None:
        x = self._images(self.choice([BF16, BF16, F16, F32]), is_nhwc=self.random() < 0.5)
        mean, variance, weight, bias = (torch.empty(x.shape[1], device="cuda") for _ in range(4))
        if self.random() < 0.3:
            functional.batch_norm(x, mean, variance, weight, bias)
        else:
            self._differentiate(
                lambda x, w, b: functional.batch_norm(x, mean, variance, w, b, True),
                x,
                weight,
                bias,
            )

    def windows(self) -> None:
        x = self._images(self.choice([BF16, F32]), is_nhwc=self.random() < 0.5)
        cases: list[Callable[[Tensor], Tensor]] = [
            lambda x: functional.max_pool2d(x, 3, 2, 1),
            lambda x: functional.max_pool2d(x, 2),
            lambda x: functional.avg_pool2d(x, 2),
            lambda x: functional.interpolate(x[: len(x) // 4], scale_factor=2.0),
            lambda x: functional.group_norm(x, 4, x.new_empty(x.shape[1]).requires_grad_()),
            lambda x: functional.group_norm(x, 4, x.new_empty(x.shape[1]).requires_grad_()),
        ]
        self._differentiate(self.choice(cases), x)

    def convolutions(self) -> None:
        dtype, is_nhwc = self.choice(
            [
                (BF16, True),
                (BF16, False),
                (F32, False),
                (BF16, True),
                (BF16, False),
                (F32, False),
                (F32, True),
            ]
        )
        window, stride = self.choice([(1, 1), (1, 1), (1, 1), (3, 1), (3, 1), (3, 2), (1, 2)])
        x = self._images(dtype, is_nhwc=is_nhwc)
        outputs = self._width(max(x.shape[1] // 6, 16), min(x.shape[1] * 6, 2048))
        x = x[: max(MOST_ELEMENTS // outputs // x.shape[2] ** 2, 1)]
        if self.random() < 0.12:
            window, stride, outputs = self.choice(
                [(7, 2, 64), (3, 2, 32), (4, 4, 96), (16, 16, 768), (14, 14, 1024)]
            )
            x = self._tensor(self._width(4, 256), 3, 224, 224, dtype=dtype, is_nhwc=is_nhwc)
        weight = self._tensor(outputs, x.shape[1], window, window, dtype=dtype, is_nhwc=is_nhwc)
        padding = 0 if window == stride else window // 2
        if x.shape[1] == 3:
            self._differentiate(lambda w: torch.conv2d(x, w, None, stride, padding), weight)
        else:
            self._differentiate(lambda x, w: torch.conv2d(x, w, None, stride, padding), x, weight)

    def depthwise_convolutions(self) -> None:
        is_nhwc = self.random() < 0.5
        x = self._images(self.choice([BF16, BF16, F32]), is_nhwc=is_nhwc)
        window, stride = self.choice([(3, 1), (3, 1), (3, 2), (5, 1), (7, 1)])
        weight = self._tensor(x.shape[1], 1, window, window, dtype=x.dtype, is_nhwc=is_nhwc)
        self._differentiate(
            lambda x, w: torch.conv2d(x, w, None, stride, window // 2, 1, len(w)), x, weight
        )

    def batched_matmuls(self) -> None:
        """As attention has them when it is spelled out, at any length."""
        tokens = self._size(8, 6000, self.choice([1, 1, 2, 8, 64]))
        width, dtype = self.choice([32, 64, 64, 80, 128]), self.choice([BF16, BF16, BF16, F32])
        batch = self._size(8, min(2 * MOST_ELEMENTS / tokens / max(tokens, width), 60_000))
        x, y = (self._tensor(batch, tokens, width, dtype=dtype) for _ in range(2))
        scores = x @ self.choice([y.mT, y.view(batch, width, tokens)])
        (scores if self.random() < 0.7 else scores.mT) @ y

    def linear_layers(self) -> None:
        """Some have an odd vocabulary."""
        torch.backends.cuda.matmul.fp32_precision = "tf32" if self.random() < 0.2 else "ieee"
        is_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
        outputs = self._size(1000, 60_000) if self.random() < 0.5 else self._width(256, 16384)
        inputs, dtype = self._width(256, 8192), F32 if is_tf32 else BF16
        rows = self._size(64, min(32768, 4e11 / inputs / outputs), self.choice([1, 64]))
        tensors = (
            self._tensor(*shape, dtype=dtype)
            for shape in ((rows, inputs), (outputs, inputs), (outputs,))
        )
        self._differentiate(functional.linear, *list(tensors)[: self.choice([2, 3])])
        torch.backends.cuda.matmul.fp32_precision = "ieee"

    def fp8_matmuls(self) -> None:
        m, n, k = self._size(32, 16384, 16), self._width(512, 16384), self._width(512, 16384)
        x, w = (torch.empty(rows, k, dtype=torch.float8_e4m3fn, device="cuda") for rows in (m, n))
        scale = torch.empty((), device="cuda")
        torch._scaled_mm(x, w.T, scale, scale, out_dtype=BF16, use_fast_accum=self.random() < 0.5)

    def experts(self) -> None:
        groups, hidden, inner = (
            self.choice([4, 8, 16, 32, 64]),
            self._width(1024, 6144),
            self._width(512, 8192),
        )
        each = self._size(16, min(4096, 6e11 / groups / hidden / inner), 8)
        x, weights = (
            self._tensor(groups * each, hidden, dtype=BF16),
            self._tensor(groups, inner, hidden, dtype=BF16),
        )
        ends = torch.arange(1, groups + 1, dtype=torch.int32, device="cuda") * each
        self._differentiate(lambda x, w: functional.grouped_mm(x, w.mT, offs=ends), x, weights)

    def attention(self) -> None:
        backends = (
            SDPBackend.CUDNN_ATTENTION,
            SDPBackend.FLASH_ATTENTION,
            SDPBackend.EFFICIENT_ATTENTION,
        )
        (backend,) = self.choices(backends, [5, 3, 4])
        is_efficient = backend == SDPBackend.EFFICIENT_ATTENTION
        heads, width = self.choice([8, 12, 16, 32]), self.choice([64, 64, 128])
        shared = 4 if not is_efficient and self.random() < 0.3 else 1
        keys = self._size(64, 8192, self.choice([1, 8, 128, 128]))
        queries = 1 if self.random() < 0.12 else keys
        batch = self._size(1, min(256, 2**18 / heads / keys * 8, 2**31 / heads / keys**2))
        dtype = F32 if is_efficient and self.random() < 0.5 else BF16
        q, k, v = (
            self._tensor(batch, length, count, width, dtype=dtype).transpose(1, 2)
            for length, count in (
                (queries, heads),
                (keys, heads // shared),
                (keys, heads // shared),
            )
        )
        options: dict[str, Any] = {
            "enable_gqa": shared > 1,
            "is_causal": queries > 1 and self.random() < 0.5,
        }
        if backend != SDPBackend.FLASH_ATTENTION and keys % 8 == 0 and self.random() < 0.35:
            options |= {"is_causal": False, "attn_mask": q.new_empty(batch, 1, queries, keys)}
        if queries > 1 and self.random() < 0.3:
            options["dropout_p"] = 0.1
        with sdpa_kernel(backend):
            if queries == 1:
                functional.scaled_dot_product_attention(q, k, v, **options)
            else:
                self._differentiate(
                    lambda *qkv: functional.scaled_dot_product_attention(*qkv, **options), q, k, v
                )

    def lookups(self) -> None:
        width, tokens = self._width(256, 8192), self._size(64, 65536)
        table = self._tensor(
            self._size(512, MOST_ELEMENTS / width), width, dtype=self.choice([BF16, F32])
        )
        indices = self._indices(min(tokens, MOST_ELEMENTS // width))
        rows = table.new_empty(len(indices), width)
        spread = indices[:, None].expand(-1, width)
        cases: list[Callable[[], object]] = [
            *[lambda: self._differentiate(lambda w: functional.embedding(indices, w), table)] * 3,
            lambda: self._differentiate(lambda w: w[indices], table),
            lambda: table.index_add_(0, indices, rows),
            lambda: table.index_put_((indices,), rows),
            lambda: table.gather(0, spread),
            lambda: table.scatter_(0, spread, rows),
        ]
        self.choice(cases)()

    def routing(self) -> None:
        scores = self._tensor(self._size(64, 65536), self.choice([8, 32, 64, 256]), dtype=F32)
        choices = self._indices(len(scores) * 2)
        cases: list[Callable[[], object]] = [
            lambda: scores.topk(self.choice([2, 8])),
            choices.sort,
            lambda: choices.cumsum(0),
            lambda: scores.cumsum(-1),
        ]
        self.choice(cases)()

    def optimizers(self) -> None:
        count, dtype = self._size(4, 300), self.choice([F32, F32, BF16])
        largest = self._size(4096, MOST_ELEMENTS / count * 2)
        weights = [
            torch.empty(self.choice([1024, largest]), dtype=dtype, device="cuda")
            for _ in range(count)
        ]
        for weight in weights:
            weight.grad = torch.empty_like(weight)
        if self.random() < 0.5:
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
        torch.optim.AdamW(weights, fused=self.random() < 0.7 or None).step()


CASES = {
    "maps": 260,
    "casts": 140,
    "strided_maps": 380,
    "sums": 200,
    "norms": 130,
    "softmaxes": 210,
    "losses": 24,
    "batch_norms": 240,
    "windows": 100,
    "convolutions": 460,
    "depthwise_convolutions": 110,
    "batched_matmuls": 220,
    "linear_layers": 160,
    "fp8_matmuls": 50,
    "experts": 30,
    "attention": 260,
    "lookups": 130,
    "routing": 70,
    "optimizers": 44,
}


def run_all() -> None:
    for name, count in CASES.items():
        sweep = Sweep(name)
        for _ in range(count):
            getattr(sweep, name)()
