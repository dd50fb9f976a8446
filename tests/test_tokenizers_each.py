"""Encoding many texts at once."""

from itertools import pairwise

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from lmlab.core.errors import LabError
from lmlab.tokenizers import each
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.each import encode_each
from lmlab.tokenizers.hashing import HashIndex
from lmlab.tokenizers.tokens import encode
from lmlab.tokenizers.words import WordTokenizer, train_words

PARTS = [*"ael  \n\t\0\u00a0\u0301é中1.\ud800", "'s", " the", "  "]
TRAIN = tiny.TEXT[:5000] + " a\u0301 中 é\0"
TOKENIZERS = {
    "char": CharacterTokenizer("aels th\n\0é1.'"),
    "bpe": train_bpe([TRAIN], 400),
    "gpt2": train_bpe([TRAIN], 400, chunks="gpt2"),
    "word": train_words([TRAIN], 999),
}


@pytest.mark.parametrize("name", TOKENIZERS)
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=6).map("".join), max_size=8))
def test_each_text_gets_the_tokens_that_it_gets_alone(name, texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(each, "AT_ONCE", 12)
        tokens, bounds, faults = encode_each(TOKENIZERS[name], texts)
    assert (bounds[0], bounds[-1]) == (0, len(tokens))
    for index, (text, (start, end)) in enumerate(zip(texts, pairwise(bounds), strict=True)):
        if index in faults:
            assert start == end and faults[index].isprintable()
            with pytest.raises(LabError):
                encode(TOKENIZERS[name], text)
        else:
            assert tokens[start:end].tolist() == encode(TOKENIZERS[name], text).tolist()


def test_long_words_that_differ_in_one_place_or_in_order():
    words = [f"{'a' * before}b{'a' * after}" for before in range(26) for after in range(26)]
    tokenizer = WordTokenizer(words[::2])
    expected = [0 if index % 2 else 2 + index // 2 for index in range(len(words))]
    assert encode(tokenizer, " ".join(words)).tolist() == expected


@given(st.sets(st.integers(0, 2**64 - 2)), st.lists(st.integers(0, 2**64 - 2)))
def test_a_hash_index_finds_what_it_holds_and_no_more(held, others):
    table, sought = sorted(held), [*others, *held]
    found, index = HashIndex(np.array(table, np.uint64)).find(np.array(sought, np.uint64))
    expected = [(at, table.index(key)) for at, key in enumerate(sought) if key in held]
    assert list(zip(found, index, strict=True)) == expected


def test_a_lacking_word_can_be_told_from_the_texts_own_unknown():
    assert encode_each(WordTokenizer("a"), ["a <unk> b"], lacking=-1).tokens.tolist() == [2, 0, -1]
