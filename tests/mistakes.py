"""Idea files with a common mistake each, and what lmlab must say of them."""

HEAD = """
import math, random
import torch
import torch.nn.functional as F
from torch import nn

class Wrap(nn.Module):
    def __init__(self, f, *parts):
        super().__init__()
        self.f, self.parts, self.w = f, nn.ModuleList(parts), nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.f(self, x)

def after_embedding(net, f, *parts):
    net.tokens = nn.Sequential(net.tokens, Wrap(f, *parts))

def tiny_model(vocab_size, f, *parts):
    return nn.Sequential(nn.Embedding(vocab_size, 16), Wrap(f, *parts), nn.Linear(16, vocab_size))
"""


def edit(expression, *parts):
    arguments = f"net, lambda s, x: {expression}, {', '.join(parts)}"
    return f"{HEAD}\ndef edit(net):\n    after_embedding({arguments})"


def model(expression, *parts):
    arguments = f"vocab_size, lambda s, x: {expression}, {', '.join(parts)}"
    return f"{HEAD}\ndef model(vocab_size, context):\n    return tiny_model({arguments})"


FUTURE, ROWS = "reads the future: position", "reads other rows"
INVALID = {
    "padded convolution": (
        edit("x + s.parts[0](x.mT).mT", "nn.Conv1d(16, 16, 3, padding=1)"),
        "position 0 changed when token 1 did",
    ),
    "mean that starts at zero": (edit("x + s.w * x.mean(1, keepdim=True)"), FUTURE),
    "roll that wraps around": (edit("x + x.roll(1, 1)"), "position 0 changed when token 23 did"),
    "leak that skips": (
        edit("x + F.pad(x[:, 3:], (0, 0, 0, 3))[:, : x.shape[1]]"),
        "position 0 changed when token 3 did",
    ),
    "leak at one position": (
        edit("x + x.roll(-1, 1) * (torch.arange(x.shape[1]) == 13)[:, None]"),
        "position 13 changed when token 14 did",
    ),
    "leak of where words end": (
        HEAD
        + "def edit(net):\n"
        + "    ends = lambda t: (t.roll(-1, 1) == 1)[..., None] * torch.arange(16)\n"
        + "    net.tokens.register_forward_hook(lambda m, i, x: x + ends(i[0]))",
        FUTURE,
    ),
    "attention without a mask": (model("x + F.scaled_dot_product_attention(x, x, x)"), FUTURE),
    "softmax over queries": (model("x + ((x @ x.mT).softmax(1).tril() @ x)"), FUTURE),
    "group norm": (model("s.parts[0](x.mT).mT", "nn.GroupNorm(2, 16)"), FUTURE),
    "both directions": (
        model("s.parts[0](x)[0]", "nn.GRU(16, 8, batch_first=True, bidirectional=True)"),
        FUTURE,
    ),
    "time taken for the batch": (model("s.parts[0](x)[0]", "nn.LSTM(16, 16)"), ROWS),
    "mean of the batch": (edit("x - x.mean(0, keepdim=True) / 2"), ROWS),
    "experts choose tokens": (
        model("x * (x[..., :1] >= x[..., :1].median(1, keepdim=True).values)"),
        FUTURE,
    ),
    "dropout left on": (edit("F.dropout(x, 0.1)"), "does not repeat"),
    "memory of the last call": (
        edit("x + (getattr(s, 'last', 0), setattr(s, 'last', x.detach()[0, -1]))[0]"),
        "does not repeat|other rows",
    ),
    "scaled by the length": (edit("x * x.shape[1]"), "when later tokens were added"),
    "cap after the softmax": (
        HEAD
        + "def edit(net):\n"
        + "    cap = lambda m, i, o: o._replace(log_probs=5 * (o.log_probs / 5).tanh())\n"
        + "    net.register_forward_hook(cap)",
        "probabilities sum to 1\\.",
    ),
}
VALID = {
    "batch norm": model("s.parts[0](x.mT).mT", "nn.BatchNorm1d(16)"),
    "running mean": edit("x + x.cumsum(1) / torch.arange(1, x.shape[1] + 1)[:, None]"),
    "in bf16": model("s.parts[0](x.bfloat16()).float()", "nn.Linear(16, 16).bfloat16()"),
    "dropout": model("s.parts[0](x)", "nn.Dropout(0.5)"),
    "random but fixed": HEAD
    + "def edit(net):\n    noise = torch.randn(16) + random.random()\n"
    + "    after_embedding(net, lambda s, x: x + noise)",
    "a plain layer": HEAD
    + "def edit(net):\n    net.body.sublayers[1].layer = nn.Linear(16, 16)\n"
    + "    first = net.body.sublayers[0]\n"
    + "    first.layer = nn.Sequential(first.layer, nn.Tanh())",
    "a layer with an optional mask": HEAD
    + "class Masked(nn.Linear):\n    def forward(self, x, mask=1):\n"
    + "        return super().forward(x) * mask\n"
    + "def edit(net):\n    net.body.sublayers[0].layer = Masked(16, 16)",
    "weight norm": HEAD
    + "def edit(net):\n"
    + "    nn.utils.parametrizations.weight_norm(net.body.sublayers[1].layer.input)",
    "tied and compiled": HEAD
    + "def model(vocab_size, context):\n    m = tiny_model(vocab_size, lambda s, x: x / 9)\n"
    + "    m[2].weight = m[0].weight\n    return torch.compile(m)",
    "a capped head": HEAD
    + "def edit(net):\n"
    + "    net.head.output = nn.Sequential(net.head.output, Wrap(lambda s, x: 9 * (x / 9).tanh()))",
    "a complex buffer": HEAD
    + "def edit(net):\n    after_embedding(net, lambda s, x: (x * s.turn).real)\n"
    + "    net.tokens[1].register_buffer('turn', torch.exp(1j * torch.arange(16.0)))",
    "a wrapped body": HEAD + "def edit(net):\n    net.body = nn.Sequential(net.body, nn.Tanh())",
    "a lazy layer": model("s.parts[0](x)", "nn.LazyLinear(16)"),
    "torch's encoder": model(
        "s.parts[0](x, nn.Transformer.generate_square_subsequent_mask(x.shape[1]), is_causal=True)",
        "nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)",
    ),
}
FAILED = {
    "a crash": (
        "def edit(net):\n    net.blocks[0]",
        r"AttributeError.*idea.py, line 2: net.blocks",
    ),
    "an exit": ("import sys\ndef edit(net):\n    sys.exit(3)", "SystemExit: 3.*line 3"),
    "a typo": ("def edit(net)\n    pass", "line 1: SyntaxError"),
    "an assigned function": (
        "schedule = abs\ndef edit(net): pass",
        "define schedule by a top-level",
    ),
    "no function": ("def change(net): pass", "defines none of edit"),
    "a missing library": ("import flash_attn\ndef edit(net): pass", "flash_attn.*line 1"),
    "a returned network": (HEAD + "def edit(net):\n    return nn.Sequential(net)", "in place"),
    "a layer outside the network": (
        HEAD
        + "def edit(net):\n    layer = nn.Linear(16, 16)\n"
        + "    net.tokens.register_forward_hook(lambda m, i, x: x + layer(x))",
        "not part of the network",
    ),
    "only the last logits": (model("x[:, -1:]"), r"logits must be \(rows, time, vocabulary\)"),
    "no module": ("def model(vocab_size, context): pass", "must be an nn.Module"),
    "no optimizer": ("def optimizer(parameters, lr): pass", "must give a torch.optim"),
    "other parameters": (
        HEAD
        + "def optimizer(parameters, lr):\n"
        + "    return torch.optim.SGD([nn.Parameter(torch.ones(1))])",
        "none of the optimizer's parameters",
    ),
    "a negative rate": ("def schedule(progress): return 0.5 - progress", "must be 0 or more"),
    "not a number": (edit("x.log()"), "not finite"),
    "ascent": (
        HEAD
        + "def optimizer(parameters, lr):\n"
        + "    return torch.optim.Adam(parameters, 0.1, maximize=True)",
        "the loss ended at",
    ),
    "unused functions": (
        "def train(tokens, vocab_size, context, seed): pass\ndef schedule(p): return 1",
        "nothing would call its schedule",
    ),
}
