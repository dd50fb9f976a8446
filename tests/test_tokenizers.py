import json
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
import regex
import tiny
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from lmlab.core.errors import LabError
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.chunks import CHUNK, LONGEST, chunks_of, gpt2_chunks_of
from lmlab.tokenizers.registry import from_json
from lmlab.tokenizers.tokens import decode, encode

AWKWARD = "aab \n\t\r\x00\x1c\x85\u00a0\u2003.'1٣½é\u0301中文🐕\u200d\ufe0f"
TEXTS = st.text("aab \n", max_size=80) | st.text(AWKWARD, max_size=80)
TRAINED = train_bpe([tiny.TEXT[:20_000] + (AWKWARD + " aaaaa  ") * 50], 700)


def hugging_face(tokenizer):
    return tokenizers.Tokenizer.from_str(json.dumps(tokenizer.to_json()))


def recounting_bpe(text, merges):
    """The definition: count every pair afresh, and let the first met win a tie."""
    words = [[bytes([b]) for b in chunk.encode()] for chunk in regex.findall(CHUNK, text)]
    learned = []
    while len(learned) < merges and (counts := Counter(p for w in words for p in pairwise(w))):
        pair = max(counts, key=counts.get)
        learned.append(b"".join(pair))
        for word in words:
            i = 0
            while i < len(word) - 1:
                if (word[i], word[i + 1]) == pair:
                    word[i : i + 2] = [learned[-1]]
                i += 1
    return learned, [piece for word in words for piece in word]


def test_the_worked_example():
    assert train_bpe(["low low low lower lowest"], 259).pieces[256:] == [b"lo", b"low", b" low"]


def cut(*blocks):
    parts = (np.split(data, edges[1:-1]) for data, edges in chunks_of(blocks))
    return [chunk.tobytes().decode() for part in parts for chunk in part]


@given(st.lists(TEXTS | st.text(), max_size=4))
def test_chunks_are_those_of_the_stored_pattern(blocks):
    assert cut(*blocks) == regex.findall(CHUNK, "".join(blocks))


@pytest.mark.parametrize("run", ["a", "1", "?", " ", "\n", "e\u0301"])
def test_so_are_runs_near_the_longest(run):
    for lead, extra in product(["", " ", "x "], [-1, 0, 1, LONGEST + 1]):
        text = lead + (run * 3 * LONGEST)[: LONGEST + extra] + "b c"
        assert cut(text) == cut(text[:999], text[999:]) == regex.findall(CHUNK, text)


def test_chunks():
    chunks = cut("It's 12  cafe\u0301s?! 中文\0\0")
    assert chunks == ["It", "'", "s", " 12", "  ", "cafe\u0301s", "?!", " 中文", "\0", "\0"]


@given(TEXTS | st.just(tiny.TEXT[:3000]), st.integers(0, 60))
def test_training_and_encoding_follow_the_definition(text, merges):
    tokenizer, (learned, pieces) = train_bpe([text], 256 + merges), recounting_bpe(text, merges)
    assert tokenizer.pieces[256:] == learned
    assert [tokenizer.pieces[token] for token in encode(tokenizer, text)] == pieces


@pytest.mark.parametrize("alphabet", ["ab", "abc ", "abcdefgh  ", "é中文a "])
def test_so_they_do_where_many_pairs_tie_and_overlap(alphabet):
    random = np.random.default_rng(0)
    for _ in range(10):
        text, other = ("".join(random.choice([*alphabet], 400)) for _ in range(2))
        tokenizer = train_bpe([text], 1000)
        assert tokenizer.pieces[256:] == recounting_bpe(text, 1000)[0]
        assert encode(tokenizer, other).tolist() == hugging_face(tokenizer).encode(other).ids


def test_the_largest_vocabulary():
    words = np.random.default_rng(0).integers(0x4E00, 0x5000, (80_000, 2))
    text = " ".join(chr(first) + chr(second) for first, second in words)
    tokenizer = train_bpe([text], 65_536)
    ids = encode(tokenizer, text).tolist()
    assert max(ids) == 65_535 and ids == hugging_face(tokenizer).encode(text).ids


@given(TEXTS | st.just(tiny.TEXT[20_000:40_000]))
def test_hugging_face_gives_the_same_ids_and_text(text):
    for tokenizer in (TRAINED, CharacterTokenizer(text)):
        ids, theirs = encode(tokenizer, text).tolist(), hugging_face(tokenizer)
        assert theirs.encode(text).ids == ids
        assert theirs.decode(ids) == decode(tokenizer, ids) == text


@given(st.lists(TEXTS, max_size=5))
def test_it_does_not_matter_where_blocks_are_cut(blocks):
    in_blocks = [token for tokens in TRAINED.encode(blocks) for token in tokens]
    assert in_blocks == encode(TRAINED, "".join(blocks)).tolist()


def test_a_run_longer_than_any_chunk():
    text = "a" * 70_001 + " " * 70_000
    assert encode(TRAINED, text).tolist() == hugging_face(TRAINED).encode(text).ids


def test_stored_tokenizers_come_back():
    for tokenizer in (TRAINED, CharacterTokenizer(AWKWARD)):
        contents = json.loads(json.dumps(tokenizer.to_json()))
        assert from_json(tokenizer.kind, contents).pieces == tokenizer.pieces


def test_unseen_characters_round_trip_or_are_named():
    bpe = train_bpe(["a cafe face"], 300)
    assert decode(bpe, encode(bpe, "a café!")) == "a café!"
    with pytest.raises(LabError, match=r"'é' \(U\+00E9\), met on line 2 at offset 7"):
        list(CharacterTokenizer("a cafe face").encode(["a\na ", "café!"]))


def test_pairs_run_out():
    assert train_bpe(["abab"], 1000).pieces[256:] == [b"ab", b"abab"]
    assert train_bpe(["abab"], 1000, min_count=2).pieces[256:] == [b"ab"]


@given(st.lists(st.text(AWKWARD + "'lstd \n\0", max_size=12), max_size=5))
def test_gpt2_chunks_are_those_of_gpt2(blocks):
    published = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    expected = []
    for text in "".join(blocks).split("\0"):
        expected += [text[a:b] for _, (a, b) in published.pre_tokenize_str(text)] + ["\0"]
    found = [chunk for part in gpt2_chunks_of(blocks) for chunk in part.to_arrow().to_pylist()]
    assert [chunk.decode() for chunk in found] == expected[:-1]


def test_a_stored_tokenizer_keeps_its_rule_for_chunks():
    text = tiny.TEXT[:9000]
    tokenizer = from_json("bpe", train_bpe([text], 500, chunks="gpt2").to_json())
    ids = encode(tokenizer, text).tolist()
    assert ids == hugging_face(tokenizer).encode(text).ids
    assert ids != encode(train_bpe([text], 500), text).tolist()
