"""ARPA files, as KenLM reads them."""

from pathlib import Path

import numpy as np
import pytest
import tiny
from corpora import prose

from lmlab import api
from lmlab.export.arpa import arpa_words
from lmlab.tokenizers.bpe import BYTE_NAMES
from lmlab.tokenizers.bpe_training import train_bpe
from lmlab.tokenizers.characters import CharacterTokenizer
from lmlab.tokenizers.words import train_words

TEXT = tiny.TEXT[:6000]
TRAIN = prose(1500) + " <unk> a\n\n" + TEXT
SENTENCES = [*TRAIN.split("\n")[::9], *prose(200, seed=1).split("\n"), "", " zebra\t<unk> a "]
BITS = -np.log10(2)  # in a unit of KenLM's


def exported(text, tokenizer, kind="modified-kneser-ney", order=5, **settings):
    tiny.saved_ngram(tiny.dataset(text, tokenizer), kind, order, **settings).write(Path("model"))
    model = api.load("model")
    model.export("out.arpa")
    return model


def bits_with_end(model, sentence):
    """From whole distributions, which share no code with the export."""
    tokens = np.array([model.raw.primer, *model.encode(sentence), model.raw.primer])
    log_p = model.raw.predict(tokens[None, :-1])[0]
    return -log_p[np.arange(len(log_p)), tokens[1:]].sum() / np.log(2)


@pytest.mark.parametrize(
    "tokenizer", [train_bpe([TEXT], 300), CharacterTokenizer(tiny.TEXT)], ids=["bpe", "char"]
)
@pytest.mark.parametrize(("kind", "order"), [("kneser-ney", 2), ("modified-kneser-ney", 6)])
def test_each_token_of_a_running_text(kenlm, tokenizer, kind, order):
    model = exported("~@" + TEXT, tokenizer, kind, order)
    text = "~@" + TEXT[:50] + TEXT[-50:] + tiny.TEXT[8000:9000]
    pieces = (tokenizer.pieces[token] for token in [model.raw.primer, *model.encode(text)])
    words = " ".join("".join(BYTE_NAMES[byte] for byte in piece) for piece in pieces)
    assert arpa_words(model.raw, model.encode(text)) == words
    _, *theirs = (score for score, *_ in kenlm.Model("out.arpa").full_scores(words, False, False))
    ours = np.concatenate([part["bits"] for part in model.rows([text])])
    np.testing.assert_allclose(np.divide(theirs, BITS), ours, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (TRAIN, {}),
        (TRAIN, {"order": 2}),
        (TRAIN, {"per_line": True}),
        (TRAIN, {"per_line": True, "count_unknown": False}),
        (TRAIN.replace("\n", "\0") + "\0", {}),
        ("a\nb\na\nc\n", {}),
        ("a\nb\na\nc\n", {"per_line": True}),
    ],
    ids=["stream", "bigrams", "lines", "no-unknown", "documents", "short", "short-lines"],
)
def test_plain_sentences_with_the_markers(kenlm, text, settings):
    model = exported(text, train_words([text], 600), **settings)
    theirs = [*map(kenlm.Model("out.arpa").score, SENTENCES)]
    ours = [bits_with_end(model, sentence) for sentence in SENTENCES]
    np.testing.assert_allclose(np.divide(theirs, BITS), ours, rtol=1e-5)
    lines = Path("out.arpa").read_text("utf-8").split("\n")
    ngrams = [line.split("\t")[1].split(" ") for line in lines if "\t" in line]
    assert not any("<s>" in ngram[1:] or "</s>" in ngram[:-1] for ngram in ngrams)


def test_a_sentence_beats_its_words_shuffled(kenlm):
    exported(TRAIN, train_words([TRAIN], 9999), per_line=True)
    words, score = max(TEXT.split("\n"), key=len).split(), kenlm.Model("out.arpa").score
    assert score(" ".join(words)) > score(" ".join(words[::-1])) + len(words) / 2


def test_words_that_look_like_markers_stay_words(kenlm):
    text = "<s> a <UNK> b </s>\nb <s> <unk> Ġa\n\0a </s> b\n\0" * 3
    model = exported(text, train_words([text], 99), order=3)
    sentences = ["<s> a <UNK> b </s>\nb\n", "<UNK> zebra Ġa </s>"]
    lines = arpa_words(model.raw, model.encode("\0".join(sentences) + "\0")).split("\n")
    theirs = [kenlm.Model("out.arpa").score(line, False, False) + 99 for line in lines]
    ours = [bits_with_end(model, sentence) for sentence in sentences]
    np.testing.assert_allclose(np.divide(theirs, BITS), ours, atol=1e-3)
