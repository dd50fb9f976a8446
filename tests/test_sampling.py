from itertools import product

import numpy as np
import pytest
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import as_text, beam_search, generate
from lmlab.scoring.windows import window_bits
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.characters import CharacterTokenizer

LOG_P = np.log(np.array([[0.125, 0.5, 0.125, 0.25]], np.float32))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"top_p": 0.75}, [0, 2, 0, 1]),
        ({"top_p": 0.76}, [1, 4, 0, 2]),
        ({"top_p": 1e-9}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 2, 0, 1]),
        ({"top_k": 99}, [1, 4, 1, 2]),
        ({"min_p": 0.5}, [0, 2, 0, 1]),
        ({"temperature": 0.5}, [1, 16, 1, 4]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
    ],
)
def test_filters(settings, expected):
    found = Sampler(**settings).distribution(LOG_P)[0]
    np.testing.assert_allclose(found, np.divide(expected, sum(expected)), rtol=1e-5)


@given(
    st.integers(0, 99), st.floats(0.3, 3), st.integers(1, 12), st.floats(0.05, 1), st.floats(0, 0.9)
)
def test_filters_against_hugging_face(seed, temperature, top_k, top_p, min_p):
    logits = np.random.default_rng(seed).normal(size=(2, 10))
    theirs = torch.from_numpy(logits)
    for warper in (
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ):
        theirs = warper(None, theirs)
    ours = Sampler(temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p)
    np.testing.assert_allclose(ours.distribution(logits), theirs.softmax(1), atol=1e-9)


def test_draws_follow_the_distribution():
    draws = Sampler(top_k=3).draw(LOG_P.repeat(20_000, 0), np.random.default_rng(0))
    assert np.bincount(draws) / 20_000 == pytest.approx([1 / 7, 4 / 7, 0, 2 / 7], abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_equals_exhaustive_search(seed):
    model = tiny.model(tiny.stored_network(tiny.NETS["hybrid"], CharacterTokenizer("ab"), seed))
    paths = np.array([(0, *path) for path in product(range(3), repeat=4)])
    best = paths[window_bits(model, paths).sum(1).argmin()]
    assert beam_search(model, best[:1], 4, width=27).tolist() == best[1:].tolist()


def test_seeds_and_long_prompts():
    model, prompt = tiny.model(tiny.stored_network()), np.arange(100)[None] % 8

    def sample(prompt, seed):
        return np.ravel(list(generate(model, prompt, 30, Sampler(), seed))).tolist()

    assert sample(prompt, 1) == sample(prompt[:, -24:], 1) != sample(prompt, 2)


def test_a_character_is_never_split():
    assert list(as_text(BpeTokenizer([]), "aé🐕".encode() + b"\xf0\x9f")) == ["a", "é", "🐕"]
