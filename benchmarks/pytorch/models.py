"""Steps of ordinary models, written as their users would."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import nn

Step = Callable[[], object]
Batch = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Case:
    model: str
    """A family of `transformers`, a model of `torchvision`, or "mlp"."""
    batch: int
    length: int = 0
    """Tokens, or an image's side."""
    mode: str = "train"
    """Or "infer"; or "gradients", which has no optimizer."""
    dtype: str = "float32"
    autocast: bool = False
    checkpoints: bool = False
    channels_last: bool = False
    fused: bool | None = None
    compiles: bool = False
    config: dict[str, Any] = field(default_factory=dict)
    """What differs from the family's default."""


_CLASSES = {
    "bert": "AutoModelForMaskedLM",
    "vit": "AutoModelForImageClassification",
    "t5": "AutoModelForSeq2SeqLM",
    "timesformer": "AutoModel",
    "owlv2": "Owlv2ForObjectDetection",
}
_IMAGE_MODELS = "resnet", "mobilenet", "convnext", "efficientnet", "swin", "vgg"


def _size_decoder(
    layers: int, hidden: int, heads: int, kv_heads: int, ffn: int, words: int
) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": ffn,
        "vocab_size": words,
    }


def _size_encoder(layers: int, hidden: int, heads: int) -> dict[str, Any]:
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    return sizes | {"intermediate_size": 4 * hidden}


LLAMA_SMALL = _size_decoder(4, 512, 8, 2, 1408, 8192)
LLAMA_1B = _size_decoder(16, 2048, 32, 8, 8192, 128256)
LLAMA_8B = _size_decoder(32, 4096, 32, 8, 14336, 128256)
LLAMA_70B = _size_decoder(80, 8192, 64, 8, 28672, 128256)
EXPERTS = _size_decoder(4, 2048, 32, 8, 4096, 32000)
_OWL = {
    "vision_config": _size_encoder(24, 1024, 16) | {"image_size": 1008, "patch_size": 14},
    "text_config": _size_encoder(12, 768, 12),
    "projection_dim": 768,
    "attn_implementation": "eager",
}

TRACED = {
    "bert_small": Case("bert", 1, 141, "infer", "bfloat16", config=_size_encoder(4, 512, 8)),
    "timesformer": Case("timesformer", 1, 224, "infer", "bfloat16"),
    "owlv2": Case("owlv2", 1, 1008, "infer", "bfloat16", config=_OWL),
}
"""As in the public traces of those names."""

RESNET_TRACED = Case("resnet50", 32, 224)
"""As in the public traces from an A100 and a V100."""

ON_GPU = {
    "llama-1b": Case("llama", 2, 2048, dtype="bfloat16", fused=True, config=LLAMA_1B),
    "llama-1b-checkpointed": Case(
        "llama", 1, 4096, autocast=True, checkpoints=True, config=LLAMA_1B
    ),
    "llama-1b-compiled": Case(
        "llama", 2, 2048, dtype="bfloat16", fused=True, compiles=True, config=LLAMA_1B
    ),
    "llama-8b-prefill": Case("llama", 1, 4096, "infer", "bfloat16", config=LLAMA_8B),
    "mixtral": Case("mixtral", 4, 2048, dtype="bfloat16", fused=True, config=EXPERTS),
    "gpt2": Case("gpt2", 16, 1024, autocast=True),
    "bert": Case("bert", 64, 512, autocast=True),
    "bert-f32": Case("bert", 16, 256),
    "bert-large-infer": Case(
        "bert", 64, 384, "infer", "float16", config=_size_encoder(24, 1024, 16)
    ),
    "t5": Case("t5", 64, 512, autocast=True, config={"decoder_start_token_id": 0}),
    "vit": Case("vit", 256, 224, autocast=True),
    "resnet50-tf32": Case("resnet50", 128, 224),
    "resnet50-autocast": Case("resnet50", 256, 224, autocast=True),
    "resnet50-nhwc": Case("resnet50", 256, 224, autocast=True, channels_last=True),
    "resnet50-infer": Case("resnet50", 256, 224, "infer", "float16", channels_last=True),
    "mobilenet": Case("mobilenet_v2", 256, 224, autocast=True),
    "convnext": Case("convnext_tiny", 128, 224, autocast=True, channels_last=True),
    "swin": Case("swin_t", 128, 224, autocast=True),
    "mlp": Case("mlp", 16384, 4096, autocast=True),
}
"""The GPU sets their pace."""

_NARROW = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "vocab_size": 1024,
    "num_attention_heads": 4,
}


def _shrink(case: Case) -> Case:
    config = case.config
    if case.model in ("llama", "mixtral"):
        config = config | _NARROW | {"num_key_value_heads": 2}
    is_image = case.model == "vit" or case.model.startswith(_IMAGE_MODELS)
    return replace(
        case, batch=2, length=224 if case.model == "vit" else 64 if is_image else 16, config=config
    )


ON_HOST = {f"{name}-tiny": _shrink(case) for name, case in ON_GPU.items()}
"""The same ops, so small that the host sets their pace."""


def _build_transformer(case: Case) -> tuple[nn.Module, Batch]:
    import transformers

    config = transformers.AutoConfig.for_model(case.model, **case.config)
    kind = getattr(transformers, _CLASSES.get(case.model, "AutoModelForCausalLM"))
    model = kind.from_config(config) if hasattr(kind, "from_config") else kind(config)
    if case.checkpoints:
        model.gradient_checkpointing_enable()
    side = case.length
    if case.model == "timesformer":
        return model, {"pixel_values": torch.randn(1, 128, 3, side, side)}
    if case.model == "owlv2":
        return model, {
            "pixel_values": torch.randn(1, 3, side, side),
            "input_ids": torch.randint(1, 999, (1, 5)),
        }
    if case.model == "vit":
        batch = {"pixel_values": torch.randn(case.batch, 3, side, side)}
        labels = torch.randint(2, (case.batch,))
    else:
        batch = {"input_ids": torch.randint(config.vocab_size, (case.batch, case.length))}
        labels = batch["input_ids"]
    return model, batch if case.mode == "infer" else batch | {"labels": labels}


class _Classifier(nn.Module):
    def __init__(self, layers: nn.Module, case: Case) -> None:
        super().__init__()
        self.layers, self._checkpoints = layers, case.checkpoints

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor | None = None) -> Batch:
        if self._checkpoints:
            logits = torch.utils.checkpoint.checkpoint(self.layers, inputs, use_reentrant=False)
        else:
            logits = self.layers(inputs)
        return (
            {"logits": logits}
            if labels is None
            else {"loss": nn.functional.cross_entropy(logits, labels)}
        )


def _build_classifier(case: Case) -> tuple[nn.Module, Batch]:
    layers: nn.Module
    if case.model == "mlp":
        pairs = ((nn.Linear(case.length, case.length), nn.ReLU()) for _ in range(4))
        layers = nn.Sequential(
            *(each for pair in pairs for each in pair), nn.Linear(case.length, 16)
        )
        inputs = torch.randn(case.batch, case.length)
    else:
        import torchvision

        layers = torchvision.models.get_model(case.model)
        inputs = torch.randn(case.batch, 3, case.length, case.length)
    if case.channels_last:
        nn.utils.convert_conv2d_weight_memory_format(layers, torch.channels_last)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    labels = {} if case.mode == "infer" else {"labels": torch.randint(16, (case.batch,))}
    return _Classifier(layers, case), {"inputs": inputs} | labels


def build(case: Case, device: str) -> tuple[Any, Batch]:
    is_classifier = case.model.startswith(("mlp", *_IMAGE_MODELS))
    torch.set_default_dtype(getattr(torch, case.dtype))
    try:
        with torch.device(device):
            model, batch = (_build_classifier if is_classifier else _build_transformer)(case)
    finally:
        torch.set_default_dtype(torch.float32)
    return model.train(case.mode != "infer"), batch


def make_optimizer(case: Case, model: nn.Module) -> torch.optim.Optimizer | None:
    if case.mode != "train":
        return None
    # So small that steps on one batch hardly change the experts' routing.
    rate = 1e-6
    if case.model.startswith(("resnet", "mobilenet")):
        return torch.optim.SGD(model.parameters(), rate, momentum=0.9)
    return torch.optim.AdamW(model.parameters(), rate, fused=case.fused)


def make_step(
    case: Case, device: str, model: Any, batch: Batch, optimizer: torch.optim.Optimizer | None
) -> Step:
    if case.compiles:
        for layer in model.model.layers:
            layer.compile()

    def step() -> None:
        with (
            torch.set_grad_enabled(case.mode != "infer"),
            torch.autocast(device, torch.bfloat16, case.autocast),
        ):
            loss = model(**batch).get("loss")
        if case.mode != "infer":
            loss.backward()
        if optimizer:
            optimizer.step()
        if case.mode != "infer":
            (optimizer or model).zero_grad()

    return step


def set_up(case: Case, device: str) -> Step:
    model, batch = build(case, device)
    return make_step(case, device, model, batch, make_optimizer(case, model))
