import pytest
import tiny
import torch

from lmlab.core.errors import LabError
from lmlab.nets.cache import ForwardState
from lmlab.nets.network import Network
from lmlab.nets.transformer.mlp import MlpConfig
from lmlab.nets.transformer.moe import MixtureOfExperts, MoeConfig


def layer(**config):
    torch.manual_seed(0)
    return MixtureOfExperts(MoeConfig(**{"experts": 4} | config), MlpConfig(), 8, True)


@pytest.mark.parametrize("tokens", [5, 300])
@pytest.mark.parametrize("renormalise", [True, False])
def test_sparse_dispatch_equals_running_every_expert(tokens, renormalise):
    moe, x = layer(renormalise=renormalise, shared=1), torch.randn(1, tokens, 8, requires_grad=True)
    p = (x @ moe.router.weight.T).softmax(-1)
    gates = p * (p >= p.topk(2).values[..., 1:])
    gates = gates / gates.sum(-1, keepdim=True) if renormalise else gates
    dense = moe.shared(x) + sum(gates[..., [i]] * expert(x) for i, expert in enumerate(moe.experts))
    sparse = moe(x, ForwardState())
    torch.testing.assert_close(sparse, dense)
    ours, theirs = (
        torch.autograd.grad(y.square().sum(), [x, *moe.parameters()]) for y in (sparse, dense)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_each_expert_sees_only_its_own_tokens():
    moe, rows = layer(), []
    for expert in moe.experts:
        expert.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    moe(torch.randn(1, 50, 8), ForwardState())
    assert sum(rows) == 2 * 50


def test_top_1_trains_the_router_or_is_refused():
    with pytest.raises(LabError, match="starves the router"):
        tiny.config({"moe": {"top_k": 1}})
    moe = layer(top_k=1, renormalise=False, balance_loss=0, z_loss=0)
    moe(torch.randn(1, 50, 8), ForwardState()).square().sum().backward()
    assert moe.router.weight.grad.abs().max() > 1e-2


@pytest.mark.parametrize(("favoured", "expected"), [([[0, 1], [2, 3]], 2), ([[], []], 1)])
def test_the_balancing_loss_is_not_pooled_over_layers(favoured, expected):
    net = Network(tiny.config({"moe": {"experts": 4, "balance_loss": 1, "z_loss": 0}}).net, 8)
    for sublayer, experts in zip(net.body.sublayers[1::2], favoured, strict=True):
        sublayer.norm.bias.data += 1
        sublayer.layer.router.weight.data.zero_()[experts] = 5
    penalties = [r.penalty.item() for r in net(torch.randint(8, (2, 24))).routings]
    assert penalties == pytest.approx([expected] * 2)


def test_the_router_z_loss():
    moe, x = layer(balance_loss=0, z_loss=0.5), torch.randn(9, 8)
    expected = 0.5 * (x @ moe.router.weight.T).exp().sum(1).log().square().mean()
    torch.testing.assert_close(moe.router(x)[1].penalty, expected)


def test_capacity_drops_in_training_only():
    moe, run = layer(capacity=1.0), ForwardState()
    x = torch.randn(8).expand(1, 20, 8)  # all choose the same two experts, which hold 10 each
    y = moe(x, run)[0]
    assert y[:10].all() and not y[10:].any()
    assert moe.eval()(x, run).all()
    assert [routing.dropped for routing in run.routings] == [0.5, 0]


def test_the_bias_evens_the_load_and_leaves_the_gates_alone():
    moe, x = layer(bias_step=0.01, renormalise=False), torch.randn(400, 8) + 1
    before = moe.router(x)[1].load
    for _ in range(100):
        gates, routing = moe.router(x)
    assert before.max() > 0.35 and routing.load.max() < 0.29
    torch.testing.assert_close(
        gates, (x @ moe.router.weight.T).softmax(1).gather(1, routing.chosen)
    )
