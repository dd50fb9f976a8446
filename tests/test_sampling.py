from collections import Counter
from itertools import product

import numpy as np
import pytest
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from lmlab.models.loading import for_sampling
from lmlab.models.mixing import combine
from lmlab.models.model import Model
from lmlab.nets.counts.excerpts import excerpts
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import beam_search, generate
from lmlab.sampling.prompts import with_defaults
from lmlab.sampling.writing import as_text, until, write
from lmlab.scoring.windows import window_bits
from lmlab.tokenizers.bpe import BpeTokenizer
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.tokens import encode
from lmlab.tokenizers.words import train_words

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
    model = tiny.model(tiny.saved_network(tiny.NETS["hybrid"], CharacterTokenizer("ab"), seed))
    paths = np.array([(0, *path) for path in product(range(3), repeat=4)])
    best = paths[window_bits(model, paths).sum(1).argmin()]
    assert beam_search(model, best[:1], 4, width=27).tolist() == best[1:].tolist()


def test_seeds_and_long_prompts():
    model, prompt = tiny.model(tiny.saved_network()), np.arange(100)[None] % 8

    def sample(prompt, seed):
        return np.ravel(list(generate(model, prompt, 30, Sampler(), seed))).tolist()

    assert sample(prompt, 1) == sample(prompt[:, -24:], 1) != sample(prompt, 2)


def test_a_character_is_never_split():
    assert list(as_text(BpeTokenizer([]), "aé🐕".encode() + b"\xf0\x9f")) == ["a", "é", "🐕"]


GREEDY, PLAIN = Sampler(temperature=0), Sampler(temperature=1)


def counted(text, tokenizer, order=4):
    return tiny.model(tiny.saved_ngram(tiny.dataset(text, tokenizer), order=order))


def written(model, prompt, count=8, sampler=GREEDY, **options):
    return prompt + "".join(write(model, prompt, count, sampler, **options))


@pytest.mark.parametrize("sampler", [GREEDY, Sampler(beams=3)], ids=["greedy", "beams"])
@pytest.mark.parametrize("line", ["My good lord, I thank you.\n", "春眠不覺曉，處處聞啼鳥。\n"])
@pytest.mark.parametrize("size", [262, 266, 300])
def test_a_prompt_may_end_anywhere(line, size, sampler):
    model = counted(line * 50, train_bpe([line * 50], size), order=6)
    for end in range(1, len(line)):
        assert (line * 50).startswith(text := written(model, line + line[:end], 8, sampler))
        assert len(text) > len(line) + end


def test_what_follows_a_cut_word_is_as_frequent_as_in_the_text():
    words = np.random.default_rng(0).choice([" lo", " lord", " love", " lady"], 4000)
    text = "".join(words)
    model = counted(text, train_bpe([text], 300), order=2)
    found = Counter(written(model, " lady lo", 1, PLAIN, seed=n)[8] for n in range(600))
    assert {key: n / 600 for key, n in found.items() if n > 6} == pytest.approx(
        {" ": 1 / 3, "r": 1 / 3, "v": 1 / 3}, abs=0.06
    )


@pytest.mark.parametrize("context", [1, 2, 3, 24])
def test_a_cut_prompt_may_be_longer_than_the_context(context):
    tokenizer = train_bpe([tiny.TEXT[:6000]], 400)
    model = tiny.model(tiny.saved_network({"context": context}, tokenizer))
    prompt = tiny.TEXT[:300] + " the objec"
    assert written(model, prompt) == written(model, prompt, cache=False) != prompt


def test_a_word_model_finishes_a_word_and_adds_no_second_space():
    model = counted(text := "my good lord\n" * 20, train_words([text], 100))
    assert {written(model, p, 1) for p in ("my good", "my good ", "my good lo")} == {"my good lord"}


def test_a_character_model_needs_no_cut():
    model = tiny.model(tiny.saved_network())
    rows = generate(model, np.array([[model.primer, *encode(tiny.LETTERS, "abc")]]), 30, Sampler())
    expected = "".join(as_text(tiny.LETTERS, np.ravel(list(rows))))
    assert written(model, "abc", 30, PLAIN) == "abc" + expected


@given(st.lists(st.text("abc", max_size=3)), st.text("abc", min_size=1, max_size=4))
def test_a_stop_is_found_across_pieces(pieces, stop):
    assert "".join(until(pieces, [stop])) == "".join(pieces).partition(stop)[0]


def test_sampling_can_stop_at_the_end_of_a_document():
    model = counted("abc\0def\0" * 20, tiny.LETTERS)
    assert written(model, "ab", 5) == "abc\n<|endoftext|>\ndef"
    assert written(model, "ab", 10**9, stops=["<|endoftext|>"]) == "abc"
    assert written(model, "abc\n<|endoftext|>\nd", 10**9, stops=["x", "f"]).endswith(">\nde")


@pytest.mark.parametrize(
    ("given", "generation", "expected"),
    [
        ({}, {}, {"temperature": 0.8}),
        ({"temperature": 1}, {}, {}),
        ({"top_k": 5}, {}, {"top_k": 5}),
        ({"beams": 2}, {}, {"beams": 2}),
        ({}, {"top_k": 7}, {"temperature": 0.8}),
        ({}, {"do_sample": True, "top_k": 7}, {"top_k": 7}),
    ],
)
def test_the_default_holds_only_where_nothing_is_asked_for(given, generation, expected):
    found = with_defaults(Sampler(**given), {"generation": generation})
    assert found.model_dump() == Sampler(**expected).model_dump()


def test_excerpts_come_from_every_part_of_the_text():
    text = np.arange(100_000)
    first, again, other = (excerpts(text, 8200, seed) for seed in (0, 0, 1))
    assert len(first) == 8200 and np.mean(np.diff(first) == 1) > 0.99
    assert np.bincount(first // 25_000) / 8200 == pytest.approx([0.25] * 4, abs=0.05)
    assert first.tolist() == again.tolist() != other.tolist()


def test_the_true_tail_gives_the_predictions_that_are_scored():
    model, tokens = tiny.model(tiny.saved_network(tiny.NETS["counts"])), np.arange(24)[None] % 7
    expected, counts = model.predict(tokens), model.net.counts
    tail = counts.tables.tail
    counts.tables = counts.tables.with_tail(tail[::-1])
    assert not np.allclose(model.predict(tokens), expected)
    counts.tables = counts.tables.with_tail(tail)
    np.testing.assert_allclose(model.predict(tokens), expected, atol=1e-6)


def test_samples_do_not_go_on_from_the_end_of_the_training_text():
    random = np.random.default_rng(0)
    chapters = ["".join(f"{x}\n" for x in random.choice(list(c), 2000)) for c in ("ab", "cd", "ef")]
    net = {"mixers": ["none"], "counts": {"order": 1, "windows": [1024]}}
    data = tiny.dataset("".join(chapters), tiny.LETTERS)
    saved = tiny.trained(data, tiny.config(net, steps=100, optimizer={"rate": 0.03})).model
    model = Model(saved, tiny.RUNTIME, "book")
    assert model.next_tokens(count=None).query("text in ['e', 'f']").probability.sum() > 0.8
    letters = Counter(model.sample("", 1, seed=seed, temperature=1) for seed in range(200))
    assert (letters["e"] + letters["f"]) / 200 == pytest.approx(1 / 3, abs=0.1)


@pytest.mark.parametrize("settings", [{}, {"beams": 3}])
def test_sampling_with_counts_is_repeatable_and_changes_no_score(settings):
    model = Model(tiny.saved_network(tiny.NETS["counts"]), tiny.RUNTIME, "counts")
    before = model.score_text("abcabd")
    pieces = model.stream("ab", 40, seed=1, **settings)
    first = next(pieces)
    assert model.score_text("abcabd") == before
    assert first + "".join(pieces) == model.sample("ab", 40, seed=1, cache=False, **settings)


def test_the_members_of_a_mixture_follow_excerpts_too():
    members = [tiny.saved_network(tiny.NETS["counts"], seed=seed) for seed in (0, 1)]
    mixture, tokens = tiny.model(combine(members, [0.5, 0.5], {})), np.arange(7)[None]
    alone = [np.exp(for_sampling(member, 3).predict(tokens)) for member in mixture.members]
    mixed = np.exp(for_sampling(mixture, 3).predict(tokens))
    np.testing.assert_allclose(mixed, np.mean(alone, 0), rtol=1e-5)
    assert not np.allclose(mixed, np.exp(mixture.predict(tokens)))


def test_a_fine_tuned_model_goes_on_from_its_own_text():
    saved = tiny.saved_network(tiny.NETS["counts"])
    saved.config["origin"] = "fine-tuned"
    model = tiny.model(saved)
    assert for_sampling(model, 0) is model
