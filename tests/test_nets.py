import math

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.models.loading import extended
from lmlab.nets.copying import CopyConfig, find_candidates
from lmlab.nets.kernels import linear, rms_normalise, squared_relu
from lmlab.nets.network import Network
from lmlab.nets.size import measure
from lmlab.nets.transformer.attention import attend
from lmlab.nets.transformer.positions import Rotary, alibi_slopes, sinusoids
from lmlab.nets.transformer.recurrence import scan
from lmlab.scoring.windows import cache_bytes


@example(300, 0, None, False, True)  # in several blocks
@example(300, 7, 200, True, True)
@given(
    st.integers(1, 20),
    st.integers(0, 9),
    st.none() | st.integers(1, 6),
    st.booleans(),
    st.booleans(),
)
def test_attention_against_a_loop(queries, past, window, alibi, bf16):
    torch.manual_seed(0)
    q, (k, v) = torch.randn(2, 2, queries, 4), torch.randn(2, 2, 2, queries + past, 4)
    slopes, expected = torch.tensor([0.5, 0.25]) * alibi, []
    for i in range(past, past + queries):
        seen = torch.arange(max(i + 1 - (window or 999), 0), i + 1)
        scores = q[:, :, [i - past]] @ k[:, :, seen].mT / 2 - slopes[:, None, None] * (i - seen)
        expected.append(scores.softmax(-1) @ v[:, :, seen])
    inputs = (x.bfloat16() if bf16 else x for x in (q, k, v))
    found = attend(*inputs, window, None, slopes if alibi else None).float()
    torch.testing.assert_close(found, torch.cat(expected, 2), atol=0.06 if bf16 else 1e-5, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("window", [None, 2])
def test_attention_dropout_drops_weights_and_keeps_their_mean(dtype, window):
    torch.manual_seed(0)
    q, v = torch.zeros(4000, 1, 6, 6, dtype=dtype), torch.eye(6, dtype=dtype).expand(4000, 1, 6, 6)
    plain, dropped = (attend(q, q, v, window, dropout=share).float() for share in (0, 0.25))
    assert (dropped[plain > 0] == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    torch.testing.assert_close(dropped.mean(0), plain[0], atol=0.03, rtol=0)


@given(st.integers(1, 40))
def test_the_scan_against_a_loop(time):
    keep, add, states = torch.rand(2, time, 3), torch.randn(2, time, 3), [0]
    for t in range(time):
        states.append(keep[:, t] * states[-1] + add[:, t])
    torch.testing.assert_close(scan(keep, add), torch.stack(states[1:], 1))


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30))
def test_copy_candidates_against_a_search(text):
    found = find_candidates(torch.tensor([text]), len(text), CopyConfig(lengths=[1, 3], matches=2))
    for end in range(1, len(text) + 1):
        expected = []
        for n in (3, 1):
            earlier = [
                e for e in range(end - 1, n - 1, -1) if text[e - n : e] == text[end - n : end]
            ]
            expected += [*((text[e], end - e) for e in earlier), None, None][:2]
        rows = zip(*(part[0, end - 1].tolist() for part in found), strict=True)
        assert [(token, distance) if ok else None for token, ok, distance in rows] == expected


def test_handwritten_derivatives():
    x = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    for ours, plain in [
        (squared_relu, lambda x: x.relu() ** 2),
        (lambda x: rms_normalise(x, 1e-5), lambda x: F.rms_norm(x, [5], eps=1e-5)),
    ]:
        torch.testing.assert_close(ours(x), plain(x))
        assert torch.autograd.gradcheck(ours, x)


def test_the_large_product_equals_the_small():
    x, weight, bias = torch.randn(8, 64, 64).mT, torch.randn(24, 64), torch.randn(24)
    torch.testing.assert_close(linear(x, weight, bias), x @ weight.T + bias, atol=1e-4, rtol=0)


def test_position_tables():
    assert alibi_slopes(6).log2().tolist() == [-2, -4, -6, -8, -1, -3]
    assert alibi_slopes(8).log2().tolist() == [-1, -2, -3, -4, -5, -6, -7, -8]
    expected = [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]
    assert sinusoids(4, 4)[3].tolist() == pytest.approx(expected)


def test_positions_survive_bf16():
    with torch.autocast("cpu", torch.bfloat16):
        turned = Rotary(300, 2, 10_000)(torch.tensor([[[[1.0, 0]] * 2]]).bfloat16(), 256)
    expected = [[math.cos(p), math.sin(p)] for p in (256, 257)]
    np.testing.assert_allclose(turned[0, 0].float(), expected, atol=0.01)


def test_attention_can_stop_at_documents():
    a, b = np.array([[2, 3, 4, 0, 5, 6, 5, 2] * 2]), np.array([[7, 7, 2, 0, 5, 6, 5, 2] * 2])
    for within in (True, False):
        model = tiny.model(
            tiny.saved_network(tiny.NETS["documents"] | {"within_documents": within})
        )
        assert np.allclose(model.predict(a)[0, 3:8], model.predict(b)[0, 3:8], atol=1e-5) == within


@pytest.mark.parametrize("name", tiny.NETS)
def test_the_training_loss_is_the_scored_one(name):
    net, tokens = tiny.model(tiny.saved_network(tiny.NETS[name])).net, torch.randint(8, (2, 21))
    whole = net(tokens[:, :-1]).log_probs.gather(-1, tokens[:, 1:, None])
    torch.testing.assert_close(net(tokens[:, :-1], targets=tokens[:, 1:]).log_probs, whole)


def test_hooks_fire_on_a_loaded_model():
    model, seen = tiny.model(tiny.saved_network()), []
    model.net.body.sublayers[0].layer.register_forward_hook(lambda _, __, y: seen.append(y.shape))
    model.predict(np.zeros((1, 3), int))
    assert seen == [(1, 3, 16)]


def test_learned_positions_cannot_be_extended():
    with pytest.raises(LabError, match="no embedding past 24"):
        tiny.model(extended(tiny.saved_network(), {"factor": 2}))
    with pytest.raises(LabError, match="25 tokens exceed the context of 24"):
        tiny.model(tiny.saved_network()).predict(np.zeros((1, 25), int))


@pytest.mark.parametrize("name", tiny.NETS)
def test_the_cache_is_the_size_that_the_formula_says(name):
    model = tiny.model(tiny.saved_network(tiny.NETS[name]))
    config = model.net.config
    tokens = 8 * 24 * bool(config.copying or config.within_documents)
    assert cache_bytes(model) == 4 * config.cache_numbers() + tokens + 24 * bool(config.counts)
    assert cache_bytes(model) == config.cache_bytes()


@pytest.mark.parametrize("name", ["rope", "moe", "gqa", "mla", "hybrid", "window"])
def test_flops_against_a_count_of_the_real_products(name):
    from torch.utils.flop_counter import FlopCounterMode

    net = Network(tiny.config(tiny.NETS[name]).net, 64)
    with (
        FlopCounterMode(display=False) as counter,
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
    ):
        net(torch.randint(64, (1, 24))).log_probs.sum().backward()
    assert measure(net, 24, 24)["flops"] == pytest.approx(counter.get_total_flops(), rel=0.04)


@pytest.mark.parametrize(
    ("vocab", "context", "width", "layers", "parameters"),
    [
        (63, 64, 96, 3, 347_904),
        (50257, 1024, 768, 12, 124_439_808),
        (50257, 1024, 1024, 24, 354_823_168),
    ],
)
def test_published_parameter_counts(vocab, context, width, layers, parameters):
    size = api.size(vocab=vocab, context=context, width=width, layers=layers)
    assert size["parameters"] == size["active"] == parameters


def test_published_cache_and_budget():
    size = api.size(vocab=32000, context=4096, width=4096, layers=32, bits=16)
    assert round(size["cache_bytes"] / 1e9, 1) == 2.1
    best = api.optimal_size(1e21)
    assert (best["parameters"], best["loss"]) == pytest.approx((2.89e9, 2.335), rel=2e-3)
    assert api.optimal_size(1e21, 0.2)["loss"] == pytest.approx(2.562, abs=1e-3)


def test_a_large_vocabularys_logits_against_one_product():
    torch.manual_seed(0)
    x, weight = torch.randn(2, 32, 512), torch.randn(17_001, 512)
    with torch.inference_mode():
        torch.testing.assert_close(linear(x, weight), x @ weight.T, atol=1e-3, rtol=0)
