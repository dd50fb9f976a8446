"""Many sequences at once get what each would get alone."""

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from lmlab.models.modules import from_module
from lmlab.nets.head import Head
from lmlab.nets.layers import delay
from lmlab.nets.network import Network
from lmlab.nets.transformer.mlp import Mlp
from lmlab.rows import sequences
from lmlab.rows.sequences import sequence_bits, sequence_bits_and_mass
from lmlab.scoring.batches import MAX_CELLS, MAX_ROWS, by_length, by_prefix, distinct_prefixes
from lmlab.scoring.windows import sliding

STORED = tiny.every_model()
AMONG = np.arange(8) % 3 == 0
RANDOM = np.random.default_rng(0)
# With copies, shared starts, an empty text, and lengths around and past the context of 24.
TEXTS = [RANDOM.choice([0, 2, 3, 4], n).tolist() for n in (5, 0, 1, 23, 24, 25, 41, 9, 9, 14)]
TEXTS += [TEXTS[0], TEXTS[0][:3], [*TEXTS[3][:12], 5, 6], [*TEXTS[3][:12], 7], TEXTS[6][:20]]


def joined(rows):
    return np.concatenate(rows).astype(np.uint16), np.cumsum([0, *map(len, rows)])


def alone(model, rows):
    bits, mass = [], []
    for row in rows:
        p = np.exp(np.concatenate(list(sliding(model, np.array([*row, 0])))))
        bits += [0, *-np.log2(p[np.arange(len(row) - 1), row[1:]])]
        mass += [*-np.log2(p[:, AMONG].sum(1))]
    return bits, mass


def check(model):
    rows = [[model.primer, *text] for text in TEXTS]
    bits, mass = alone(model, rows)
    np.testing.assert_allclose(sequence_bits(model, *joined(rows)), bits, atol=1e-4)
    both = sequence_bits_and_mass(model, *joined(rows), AMONG)
    np.testing.assert_allclose(both, [bits, mass], atol=1e-4)


@pytest.mark.parametrize("name", STORED)
def test_each_sequence_is_scored_as_if_alone(name):
    check(tiny.model(STORED[name]))


@pytest.mark.parametrize("name", ["rope", "counts", "kn"])
def test_the_size_of_a_batch_changes_nothing(name, monkeypatch):
    monkeypatch.setattr(sequences, "BATCH_TOKENS", 15)
    check(tiny.model(STORED[name]))


@pytest.mark.parametrize("name", ["rope", "counts", "kn"])
@pytest.mark.parametrize("count", [0, 2])
def test_no_sequences_or_only_primers(name, count):
    model = tiny.model(STORED[name])
    tokens, bounds = np.full(count, model.primer), np.arange(count + 1)
    assert sequence_bits(model, tokens, bounds).tolist() == [0] * count
    assert (sequence_bits_and_mass(model, tokens, bounds, AMONG)[1] > 0).sum() == count


def test_a_users_module():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Embedding(8, 6), torch.nn.GRU(6, 8, batch_first=True))
    check(from_module(module, tiny.LETTERS, 24).raw)


@pytest.mark.parametrize("name", tiny.NETS)
def test_every_transformer_that_does_not_copy_shares_prefixes(name):
    model = tiny.model(STORED[name])
    model.round_to_bf16()
    config = model.net.config
    assert model.can_pack == (config.family == "transformer" and not config.copies)


def test_each_distinct_prefix_is_computed_once_and_no_last_token_is():
    model, computed = tiny.model(STORED["learned"]), []
    rows = [[1, 2, 3, 4, 5], [1, 6, 6, 6], [1, 2, 3, 7, 7, 7], [1, 2, 3, 4, 6]]
    assert model.can_pack
    mlp = model.net.body.sublayers[1].layer
    mlp.register_forward_hook(lambda _, inputs, y: computed.append(y[..., 0].numel()))
    sequence_bits(model, *joined(rows))
    assert computed == [len({tuple(row[:n]) for row in rows for n in range(1, len(row))})]


def plus_the_input(output, tokens):
    read = tokens[:, -output.log_probs.shape[1] :, None]
    return output._replace(log_probs=output.log_probs - read / 8)


@pytest.mark.parametrize(
    ("owner", "method", "change"),
    [
        (Head, "logits", lambda logits, x: logits.tanh()),
        (Mlp, "forward", lambda y, x: y + 0.05 * delay(y, 1)),
        (Network, "forward", plus_the_input),
    ],
    ids=["capped logits", "looks back", "needs the rows' shape"],
)
def test_what_a_lab_adds_to_the_source_is_honoured(owner, method, change, monkeypatch):
    ours = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda s, x, *a, **k: change(ours(s, x, *a, **k), x))
    check(tiny.model(STORED["rope"]))


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=6), min_size=1, max_size=40))
def test_batches_hold_each_sequence_once_within_their_size(rows):
    tokens, bounds = joined(rows)
    lengths = np.diff(bounds)
    plain, packed = list(by_length(lengths, 8)), list(by_prefix(tokens, bounds[:-1], lengths, 8))
    for batches in (plain, packed):
        assert sorted(np.concatenate(batches)) == list(range(len(rows)))
    assert all(len(batch) * lengths[batch].max() <= 8 for batch in plain)
    for batch in packed:
        padded = np.array([(rows[i] + [0] * 6)[:6] for i in batch])
        cells, prefixes = distinct_prefixes(padded, lengths[batch])
        spelled = [padded[cell // 6, : cell % 6 + 1].tolist() for cell in cells]
        assert len(cells) <= 8
        for i, numbers in zip(batch, prefixes, strict=True):
            assert all(spelled[numbers[t]] == rows[i][: t + 1] for t in range(lengths[i]))


def test_neither_copies_nor_tiny_rows_make_a_batch_unbounded():
    tokens, bounds = joined([[1] * 500] * 100)
    batches = by_prefix(tokens, bounds[:-1], np.diff(bounds), 4096)
    assert max(map(len, batches)) == MAX_CELLS // 500
    assert max(map(len, by_length(np.ones(5000, int), 4096))) == MAX_ROWS
