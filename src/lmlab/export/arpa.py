"""A Kneser-Ney model as an ARPA file, the format of KenLM and SRILM."""

from pathlib import Path

import numpy as np

from lmlab.core.arrays import find
from lmlab.core.files import atomic
from lmlab.core.protocol import Floats, Tokenizer, Tokens
from lmlab.ngram.lookup import Lookup
from lmlab.ngram.model import NgramModel
from lmlab.tokenizers.bpe import BYTE_NAMES

AT_ONCE = 1 << 16  # n-grams
MARKERS = ("<unk>", "<s>", "</s>")  # readers insist on these; the model never predicts them


def _spell(model: NgramModel, code: Tokens, length: int) -> Tokens:
    """The tokens of each context, oldest first."""
    tokens = np.empty((len(code), length), np.int64)
    for column in range(length):
        code, tokens[:, column] = model.contexts.shorten(code, length - column)
    return tokens


def _sections(model: NgramModel) -> list[Tokens]:
    """By order: the n-grams that have a count, and those that only lead to longer ones."""
    sections: list[Tokens] = []
    for length, level in reversed(list(enumerate(model.levels))[1:]):
        contexts = np.repeat(_spell(model, level.context, length), np.diff(level.bounds), 0)
        ngrams = np.column_stack([contexts, level.token])
        if sections:
            ngrams = np.unique(np.vstack([ngrams, sections[0][:, :-1]]), axis=0)
        sections.insert(0, ngrams)
    return [np.arange(len(model.tokenizer.pieces))[:, None], *sections]


def _backoffs(model: NgramModel, ngrams: Tokens) -> Floats:
    order = ngrams.shape[1]
    *_, code = model.contexts.walk(ngrams, order)
    index, known = find(model.levels[order].context, code[:, -1])
    return np.where(known, np.log10(model.levels[order].backoff[index]), 0.0)


def _log_probabilities(model: NgramModel, ngrams: Tokens) -> Floats:
    """Of each n-gram's last token, after its others."""
    count, order = ngrams.shape
    last = np.arange(count) * order + order - 1
    lookup = Lookup(model, ngrams.ravel(), last, reach=np.full(count, order - 1))
    return np.minimum(np.log10(lookup.likelihoods()), 0)


def words_of(tokenizer: Tokenizer) -> list[str]:
    """The tokens' bytes, spelled as in byte-level tokenizer files: a space is Ġ."""
    return ["".join(BYTE_NAMES[byte] for byte in piece) for piece in tokenizer.pieces]


def write_arpa(model: NgramModel, path: Path) -> None:
    words = words_of(model.tokenizer)
    sections = _sections(model)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n")
        for order, ngrams in enumerate(sections, 1):
            markers = len(MARKERS) if order == 1 else 0
            file.write(f"ngram {order}={len(ngrams) + markers}\n")
        for order, ngrams in enumerate(sections, 1):
            file.write(f"\n\\{order}-grams:\n")
            file.writelines(f"-99\t{marker}\n" for marker in MARKERS if order == 1)
            for batch in np.array_split(ngrams, -(-len(ngrams) // AT_ONCE)):
                log10 = _log_probabilities(model, batch)
                columns = [
                    [f"{value:.7g}" for value in log10.tolist()],
                    [" ".join(words[token] for token in ngram) for ngram in batch.tolist()],
                ]
                if order < len(sections):
                    columns.append([f"{value:.7g}" for value in _backoffs(model, batch).tolist()])
                file.writelines("\t".join(row) + "\n" for row in zip(*columns, strict=True))
        file.write("\n\\end\\\n")
