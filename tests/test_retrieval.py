"""Needles, the curriculum that teaches copying, and what shows a longer context at work."""

import numpy as np
import pytest
import tiny
import torch
import transformers

from lmlab import api
from lmlab.core.errors import LabError
from lmlab.models.loading import extended
from lmlab.nets.transformer.maps import attention_maps
from lmlab.scoring.needles import NEEDLE, Needles, needle_bits, pairs, savings
from lmlab.scoring.windows import bits_by_context
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.tokens import TrainingTokens, encode
from lmlab.training.batches import Batches, Curriculum, CurriculumConfig

# Random, so that nothing but a needle recurs.
TEXT = "".join(map(chr, np.random.default_rng(0).integers(32, 127, 5000)))
CHARACTERS = CharacterTokenizer(TEXT)
TOKENS, SIZE = encode(CHARACTERS, TEXT), len(CHARACTERS.pieces)
MATCH = 4


class Copier:
    """Gives half its probability to what followed the last 4 tokens within its reach, if any."""

    tokenizer, context = CHARACTERS, None

    def __init__(self, reach):
        self.reach = reach

    def predict(self, tokens, last):
        p = np.full((len(tokens), last, SIZE), 1 / SIZE)
        for row, index in np.ndindex(p.shape[:2]):
            seen = bytes(tokens[row, : tokens.shape[1] - last + index + 1].tolist())[-self.reach :]
            if (at := seen.rfind(seen[-MATCH:], 0, -1)) >= 0:
                p[row, index] = 0.5 / (SIZE - 1)
                p[row, index, seen[at + MATCH]] = 0.5
        return np.log(p)


def saved_by(model, length, **needles):
    haystacks = list(pairs(CHARACTERS, TOKENS, length, Needles(**needles)))
    assert {pair.passages.shape for pair in haystacks} == {(2, length)}
    return savings([needle_bits(model, haystacks)])


@pytest.mark.parametrize("per_passage", [1, 3, 16])
def test_a_copier_saves_all_but_a_bit_of_each_token_that_it_can_match(per_passage):
    found = saved_by(Copier(1000), 1000, trials=4, per_passage=per_passage)
    # In a shared passage, it also guesses wrong at what follows the needle before.
    slack = 0.01 if per_passage == 1 else 1.01
    expected = (NEEDLE - MATCH) * (np.log2(SIZE) - 1)
    assert found["saved"] == pytest.approx([expected] * 4, abs=slack)
    assert found["share"] == pytest.approx(expected / (NEEDLE * np.log2(SIZE)), abs=0.02)


@pytest.mark.parametrize("per_passage", [1, 12])
def test_only_needles_within_reach_are_saved(per_passage):
    found = saved_by(Copier(1000), 2000, trials=3, per_passage=per_passage)
    far, third, two_thirds, near = found["saved"]
    assert max(abs(far), abs(third)) < 1.01 and min(two_thirds, near) > 30


def test_needles_that_the_context_cannot_hold_are_refused():
    model = Copier(100)
    model.context = 100
    with pytest.raises(LabError, match="needles of 60 tokens"):
        saved_by(model, 200, per_passage=5)


def test_the_error_covers_needles_and_seeds():
    def seed(*saved):
        return np.tile(np.transpose([np.zeros(2), saved]), (4, 1, 1))

    assert savings([seed(1, 3)])["error"] == [1] * 4
    assert savings([seed(1, 1), seed(3, 3)])["error"] == [1] * 4


def lessons(seed=0, **config):
    batches = Batches(TrainingTokens(TOKENS, 0), 200, 128, True, seed)
    return batches, Curriculum(batches, CurriculumConfig(**config), CHARACTERS, steps=100)


def period(window):
    return next((n for n in range(1, 65) if (window[n:] == window[:-n]).all()), None)


def test_the_drill_repeats_ever_longer_strings():
    curriculum = lessons(drill=0.5)[1]
    assert max(map(period, curriculum[0])) == 16 < 50 < max(map(period, curriculum[49]))
    assert all(CHARACTERS.pieces[token].decode().isalnum() for token in curriculum[0].ravel())


def test_later_windows_are_tiled_planted_or_plain_in_the_shares_asked():
    batches, curriculum = lessons(tiled=0.2, planted=0.5)
    kinds = []
    for plain, window in zip(batches[60], curriculum[60], strict=True):
        changed = np.flatnonzero(plain != window)
        kinds.append(0 if period(window) else 1 if len(changed) else 2)
        if kinds[-1] == 1:
            text = bytes(window.tolist())
            assert len(changed) <= 64 and text.count(text[changed[0] :][:8]) == 2
    assert np.bincount(kinds) / len(kinds) == pytest.approx([0.2, 0.5, 0.3], abs=0.08)


def test_a_batch_depends_on_the_seed_and_the_step_alone():
    used = lessons()[1]
    used[3]
    assert (used[7] == lessons()[1][7]).all() and (used[7] != lessons(seed=1)[1][7]).any()


def test_the_loss_by_position_is_flat_for_a_model_that_has_all_the_context_it_uses():
    text = tiny.dataset(tiny.TEXT[:5000])
    trigram = tiny.model(tiny.saved_ngram(text))
    spans = [(first, first + 3) for first in range(1, 33, 4)]
    curve = bits_by_context(trigram, text.valid[:330], spans, margin=32)
    assert list(curve) == [f"{first}-{first + 3}" for first in range(1, 33, 4)]
    first, *later = curve.values()
    assert first > later[0] and later == pytest.approx([later[0]] * 7)


@pytest.mark.parametrize("positions", ["rope", "alibi"])
def test_a_window_gives_each_position_the_trained_context_and_no_more(positions):
    stored = tiny.saved_network({"positions": positions, "layers": 1, "context": 8})
    tokens = encode(tiny.LETTERS, tiny.random_text(32))
    windows = np.lib.stride_tricks.sliding_window_view(tokens, 8)
    longer = tiny.model(extended(stored, {"method": "window", "factor": 4}))
    expected = tiny.model(stored).predict(windows, last=1)[:, 0]
    np.testing.assert_allclose(longer.predict(tokens[None])[0, 7:], expected, atol=1e-5)


def test_attention_maps_are_those_of_transformers(tmp_path):
    llama = tiny.ROPE | {"mlp": {"activation": "swiglu"}, "attention": {"heads": 4, "kv_heads": 2}}
    tiny.saved_network(llama).write(tmp_path / "model")
    model, tokens = api.load("model"), torch.tensor([[1, 5, 2, 2, 6, 3]])
    model.export("out")
    theirs = transformers.AutoModelForCausalLM.from_pretrained("out", attn_implementation="eager")
    expected = torch.stack(theirs(tokens, output_attentions=True).attentions)
    torch.testing.assert_close(torch.stack(attention_maps(model.raw.net, tokens)), expected)
    last = torch.stack(attention_maps(model.raw.net, tokens, last=2))
    torch.testing.assert_close(last, expected[..., -2:, :])
