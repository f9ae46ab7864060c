"""Fused attention, as cuDNN defines it."""

import numpy as np

from .fault import require
from .libraries import get_view

_TYPES = {"stats": "f32"} | dict.fromkeys(("q_lengths", "kv_lengths", "k_pages", "v_pages"), "i32")


def _get_mask(call, tensors, queries, keys):
    """Which keys each query sees, by example."""
    own, theirs = (
        np.reshape(tensors.get(role, call[field] or [most]), (-1, 1, 1, 1))
        for role, field, most in (
            ("q_lengths", "queryLengths", queries),
            ("kv_lengths", "keyLengths", keys),
        )
    )
    query, key = np.arange(queries)[:, None], np.arange(keys)
    behind = query + (theirs - own if call["bottomRight"] else 0) - key
    mask = (query < own) & (key < theirs)
    if call["causal"]:
        mask &= behind >= 0
    if call["window"]:
        mask &= behind < call["window"]
    return mask


def run_attention(call, buffers):
    require(call["type"] in ("f16", "bf16"), f"cuDNN has no attention in {call['type']}")
    require(call["dropout"] == 0, "the simulated GPU draws no random numbers")
    tensors = {
        each["role"]: get_view(
            buffer, _TYPES.get(each["role"], call["type"]), each["sizes"], each["strides"]
        )
        for each, buffer in zip(call["tensors"], buffers, strict=True)
    }
    q = tensors["q"].astype(np.float64)
    batch, heads = q.shape[:2]

    def read_keys(role):
        stored = tensors[role].astype(np.float64)
        if f"{role}_pages" in tensors:
            pages = stored[tensors[f"{role}_pages"][:, 0, :, 0]].swapaxes(1, 2)
            stored = pages.reshape(batch, stored.shape[1], -1, stored.shape[3])
        return stored.repeat(heads // stored.shape[1], axis=1)

    k, v = read_keys("k"), read_keys("v")
    scores = call["scale"] * q @ k.mT + np.asarray(tensors.get("bias", 0), np.float64)
    scores = np.where(_get_mask(call, tensors, *scores.shape[2:]), scores, -np.inf)
    if call["backward"]:
        stats = tensors["stats"]
    else:
        stats = np.nan_to_num(np.logaddexp.reduce(scores, axis=3, keepdims=True), neginf=0)
    weights = np.exp(scores - stats)
    if not call["backward"]:
        tensors["o"][...] = weights @ v
        tensors.get("stats", stats)[...] = stats
        return

    do, o = (tensors[role].astype(np.float64) for role in ("do", "o"))
    of_scores = weights * (do @ v.mT - (do * o).sum(3, keepdims=True))
    tensors["dq"][...] = call["scale"] * of_scores @ k
    for role, gradient in ("dk", call["scale"] * of_scores.mT @ q), ("dv", weights.mT @ do):
        shape = tensors[role].shape
        tensors[role][...] = gradient.reshape(*shape[:2], -1, *shape[2:]).sum(2)
    if "dbias" in tensors:
        shared = tuple(dim for dim, size in enumerate(tensors["dbias"].shape) if size == 1)
        tensors["dbias"][...] = of_scores.sum(shared, keepdims=True)
