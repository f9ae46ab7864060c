"""Models that others wrote, through each framework's own exporter."""

import importlib
import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mlir_prof
from harness import run_tool

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*noisy samples")]
os.environ["KERAS_BACKEND"] = "tensorflow"


def measure(model, *args, **options):
    options = {"device": "cpu", "run_iters": 2, "ceilings": False, "strict": True} | options
    options.setdefault("runtime", "xla" if options["device"] == "xla" else "prof")
    result = mlir_prof.measure(model, *args, **options)
    assert result.unknown_ops == 0
    assert result.total_us > 0
    return result


def count_flops(result, *words):
    """Of the ops whose names have one of the words."""
    rows = [row for row in result.rows if any(word in row["op"] for word in words)]
    return sum(row["flops"] * row["executions"] for row in rows)


def has_time(result, scope):
    return any(scope in row["scope"] and row["run_time_us"] > 0 for row in result.rows)


@pytest.fixture
def torch():
    importlib.import_module("torch_mlir")
    return importlib.import_module("torch")


def count_torch_flops(call):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()


def make_torch_mlp(torch, width=64):
    return torch.nn.Sequential(
        torch.nn.Linear(32, width), torch.nn.GELU(), torch.nn.Linear(width, 10)
    )


def test_flax_transformer():
    import flax.linen as nn

    class Block(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            x = nn.Embed(1000, 128)(tokens)
            mask = nn.make_causal_mask(tokens)
            x += nn.MultiHeadDotProductAttention(4, name="attention")(nn.LayerNorm()(x), mask=mask)
            return nn.Dense(128)(nn.gelu(nn.Dense(512, name="up")(nn.LayerNorm()(x)))).mean()

    tokens = jax.ShapeDtypeStruct((4, 32), jnp.int32)
    weights = jax.eval_shape(Block().init, jax.random.key(0), tokens)
    result = measure(Block().apply, weights, tokens)
    assert count_flops(result, "dot") == 2 * 4 * 32 * (4 * 128**2 + 2 * 32 * 128 + 2 * 128 * 512)
    assert has_time(result, "attention/query")
    assert measure(jax.grad(Block().apply), weights, tokens).phase_breakdown()["phases"]["backward"]


def test_abstract_flax_nnx_module():
    from flax import nnx

    layer = nnx.eval_shape(lambda: nnx.Linear(512, 256, rngs=nnx.Rngs(0)))
    result = measure(layer, jax.ShapeDtypeStruct((8, 512), jnp.float32))
    assert count_flops(result, "dot") == 2 * 8 * 512 * 256


@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_hugging_face_models(torch, name):
    import transformers

    with torch.device("meta"):
        if name == "gpt2":
            model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).eval()
        else:
            model = transformers.BertModel(transformers.BertConfig()).eval()
    result = measure(model, torch.zeros(1, 64, dtype=torch.int64))
    layers = 12 * 2 * 64 * (12 * 768**2 + 2 * 64 * 768)
    head = 2 * 64 * 768 * 50257 if name == "gpt2" else 2 * 768**2
    assert count_flops(result, "matmul") == layers + head
    assert has_time(result, "h.11/mlp/c_fc" if name == "gpt2" else "layer.11/output/dense")


@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_hugging_face_training_steps(torch, name):
    import transformers

    if name == "gpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, use_cache=False))
    else:
        model = transformers.BertForMaskedLM(transformers.BertConfig(num_hidden_layers=2))
    tokens = torch.zeros(2, 32, dtype=torch.int64)
    result = measure(model, tokens, kwargs={"labels": tokens.clone()}, optimizer="adamw")
    expected = count_torch_flops(lambda: model(tokens, labels=tokens).loss.backward())
    assert count_flops(result, "matmul") == expected
    phases = result.phase_breakdown()["phases"]
    assert min(phases["forward"], phases["backward"], phases["optimizer"]) > 0


def test_attention_with_real_weights(torch):
    import transformers

    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1)).eval()
    assert has_time(measure(model, torch.zeros(2, 16, dtype=torch.int64)), "attention/output")


def test_torchvision_training_step(torch):
    import torchvision

    model = torchvision.models.resnet18()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    images, labels = torch.zeros(2, 3, 64, 64), torch.zeros(2, dtype=torch.int64)
    loss = torch.nn.functional.cross_entropy
    result = measure(model, images, labels, loss=loss, optimizer=optimizer)
    for scope in ("forward/layer1.0/conv1", "backward/layer1.0/conv1", "optimizer/layer1.0.conv1"):
        assert has_time(result, scope)


def test_exported_training_step_computes_what_torch_does(torch, prof):
    model, inputs, target = make_torch_mlp(torch), torch.randn(8, 32), torch.randn(8, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.2)
    loss = torch.nn.functional.mse_loss
    module = mlir_prof.export(model, inputs, target, loss=loss, optimizer=optimizer)
    arguments = [each.detach().numpy().copy() for each in (*model.parameters(), inputs, target)]
    (value := loss(model(inputs), target)).backward()
    optimizer.step()
    expected = [each.detach().numpy() for each in (value, *model.parameters())]
    for got, want in zip(prof.run(module, arguments, expected), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_torch_model_larger_than_memory(torch):
    with torch.device("meta"):
        model = make_torch_mlp(torch, width=2**31).bfloat16()
        inputs = torch.empty(8, 32, dtype=torch.bfloat16)
    assert measure(model, inputs, device="h100").peak_memory_bytes > 2 * 42 * 2**31


def test_torch_function_and_xla(torch):
    gradient = torch.func.grad(lambda weights, inputs: (inputs @ weights).tanh().sum())
    result = measure(gradient, torch.zeros(32, 16), torch.zeros(8, 32))
    assert count_flops(result, "matmul") == 2 * 2 * 8 * 32 * 16
    assert has_time(measure(make_torch_mlp(torch), torch.zeros(64, 32), device="xla"), "0/linear")


def test_eager_ops_stay_whole(torch):
    model = torch.nn.Sequential(torch.nn.GELU("tanh"), torch.nn.ReLU())
    result = measure(model, torch.zeros(64, 64), fusion="none")
    assert [row["scope"] for row in result.rows if row["run_time_us"]] == ["0/gelu", "1/relu"]


def test_torch_errors(torch):
    model, inputs = make_torch_mlp(torch), torch.zeros(8, 32)
    with pytest.raises(mlir_prof.ExportError, match="no scalar loss"):
        measure(model, inputs, train=True)
    with pytest.raises(mlir_prof.ExportError, match="rmsprop is none of"):
        measure(model, inputs, optimizer=torch.optim.RMSprop)
    with pytest.raises(mlir_prof.ExportError, match="torch export failed") as error:
        measure(model, torch.zeros(8, 31))
    assert error.value.__cause__


def test_torch_mlir_refuses_what_it_would_drop(torch):
    from test_pytorch_models import Blocks

    with torch.device("meta"):
        inputs = torch.empty(8, 1024)
        for option, word in (("autocast", "autocast"), ("checkpoints", "checkpointing")):
            with pytest.raises(mlir_prof.ExportError, match=f"would drop {word}"):
                mlir_prof.export(Blocks(**{option: True}), inputs, train=True)
    with pytest.raises(mlir_prof.ExportError, match="would drop TF32"):
        measure(torch.nn.Conv2d(4, 4, 3), torch.zeros(1, 4, 8, 8), device="a100")


@pytest.mark.parametrize("name", ["gpt2", "llama", "bert"])
def test_hugging_face_defaults_as_pytorch_runs_them(name):
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(name, num_hidden_layers=2)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    tokens = torch.zeros(2, 256, dtype=torch.int64)
    result = measure(
        model,
        tokens,
        kwargs={"labels": tokens},
        optimizer="adamw",
        device="h100",
        runtime="pytorch",
    )
    assert sum("attention" in row["op"] for row in result.rows) == 4


TRAINER = """
import torch, transformers
config = transformers.AutoConfig.for_model("llama", num_hidden_layers=1)
tokens = torch.arange(512)
options = transformers.TrainingArguments("out", gradient_accumulation_steps=2, save_steps=1)
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
data = [{"input_ids": tokens, "labels": tokens}] * 999
transformers.Trainer(model, options, train_dataset=data).train()
"""


def test_hugging_face_trainer(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(TRAINER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROF_PYTHON", sys.executable)
    run_tool("prof-torch", "--world-size", 8, "--device", "h100", "-o", "step.mlir", "train.py")
    rows = mlir_prof.Result.load("step.mlir").rows
    assert sum("cudnn_attention" in row["op"] for row in rows) == 4
    assert not (tmp_path / "out").exists()


def test_keras_cnn():
    import keras
    import tensorflow as tf

    model = keras.applications.MobileNetV2((96, 96, 3), weights=None)
    result = measure(tf.function(model), tf.TensorSpec((1, 96, 96, 3)))
    assert has_time(result, "block_3_expand")
    assert count_flops(
        measure(model, np.zeros((2, 96, 96, 3), np.float32)), "conv"
    ) == 2 * count_flops(result, "conv")


def test_tensorflow_training_step_and_frozen_graph(tmp_path):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    weights = tf.Variable(tf.random.normal((512, 256)))

    @tf.function(input_signature=[tf.TensorSpec((None, 512), name="inputs")])
    def predict(inputs):
        with tf.name_scope("head"):
            return tf.tanh(inputs @ weights)

    @tf.function
    def step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(predict(batch["inputs"]))
        weights.assign_sub(tape.gradient(loss, weights))

    measure(tf.function(lambda x: tf.math.top_k(tf.math.erf(x), 3)), tf.zeros((8, 512)))
    product = 2 * 8 * 512 * 256
    assert count_flops(measure(step, {"inputs": tf.zeros((8, 512))}), "dot") == 2 * product
    assert count_flops(measure(predict, batch_size=8), "dot") == product
    graph = convert_variables_to_constants_v2(predict.get_concrete_function()).graph.as_graph_def()
    (path := tmp_path / "frozen.pb").write_bytes(graph.SerializeToString())
    for result in (measure(graph, np.zeros((8, 512))), measure(path, batch_size=8)):
        assert count_flops(result, "dot") == product
        assert has_time(result, "head/")
    with pytest.raises(mlir_prof.ExportError, match=r"'inputs' has the shape \(None, 512\)"):
        measure(path)


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_resnet(torch, tmp_path, dynamo):
    import torchvision

    model, images = torchvision.models.resnet18().eval(), torch.zeros(2, 3, 64, 64)
    batch = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    path = tmp_path / "model.onnx"
    torch.onnx.export(model, (images,), path, input_names=["x"], dynamo=dynamo, **batch)
    expected = count_torch_flops(lambda: model(images))
    for result in (measure(path, images), measure(str(path), batch_size=2)):
        assert count_flops(result, "conv", "matmul") == expected
        assert has_time(result, "Conv" if dynamo else "layer1/layer1.0/conv1")
    with pytest.raises(mlir_prof.ExportError, match="dimension 0 of the input 'x' is dynamic"):
        measure(path)
