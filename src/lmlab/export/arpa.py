"""A Kneser-Ney model as an ARPA file, the format of KenLM and SRILM.

A word model's primer both starts and ends a sentence, so it becomes the format's two markers, and
the n-grams that reach across it are left out. Other models never predict the markers.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from lmlab.core.arrays import find
from lmlab.core.files import atomic
from lmlab.core.protocol import END_OF_TEXT, Floats, LanguageModel, Tokenizer, Tokens
from lmlab.ngram.lookup import Lookup
from lmlab.ngram.model import NgramModel
from lmlab.tokenizers.bpe import BYTE_NAMES
from lmlab.tokenizers.words import UNKNOWN, WordTokenizer

AT_ONCE = 1 << 16  # n-grams
START, END = "<s>", "</s>"
MARKERS = (UNKNOWN, START, END)  # readers insist on these
NEVER = "-99"
# A word that readers would take for a marker, or not see. No other word holds a no-break space.
ESCAPED = {
    word: f"{repr(word)[1:-1]}\N{NO-BREAK SPACE}"
    for word in (START, END, "<UNK>", "\n", END_OF_TEXT)
}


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
    """Plain words, or else the tokens' bytes as byte-level tokenizer files spell them."""
    if isinstance(tokenizer, WordTokenizer):
        return [ESCAPED.get(word, word) for word in tokenizer.words]
    return ["".join(BYTE_NAMES[byte] for byte in piece) for piece in tokenizer.pieces]


def arpa_words(model: LanguageModel, tokens: Iterable[int]) -> str:
    """The primer and these tokens as the file's words; for a word model, a sentence a line."""
    words = words_of(model.tokenizer)
    if not isinstance(model.tokenizer, WordTokenizer):
        return " ".join(words[token] for token in (model.primer, *tokens))
    words[model.primer] = f"{END}\n{START}"
    return " ".join([START, *(words[token] for token in tokens)]).removesuffix(f"\n{START}")


def _rows(model: NgramModel, ngrams: Tokens, words: list[str], top: bool) -> Iterator[list[str]]:
    """The columns of each n-gram's line. The top order has no backoff."""
    for start in range(0, len(ngrams), AT_ONCE):
        batch = ngrams[start : start + AT_ONCE]
        columns = [
            [f"{value:.7g}" for value in _log_probabilities(model, batch).tolist()],
            [" ".join(words[token] for token in ngram) for ngram in batch.tolist()],
        ]
        if not top:
            columns.append([f"{value:.7g}" for value in _backoffs(model, batch).tolist()])
        yield from map(list, zip(*columns, strict=True))


def _with_markers(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """The primer is written as END so far, but it is START where it is a context."""
    for log10, ngram, *backoff in rows:
        if ngram == END:
            yield [NEVER, START, *backoff]
        elif ngram.startswith(f"{END} "):
            ngram = START + ngram.removeprefix(END)
        is_last = ngram.rpartition(" ")[2] == END
        yield [log10, ngram] if is_last else [log10, ngram, *backoff]


def _file_sections(model: NgramModel) -> list[tuple[int, Iterable[list[str]]]]:
    """For each order, how many lines it has, and the lines."""
    words, sections = words_of(model.tokenizer), _sections(model)
    if by_word := isinstance(model.tokenizer, WordTokenizer):
        words[model.primer] = END
        within = (each[(each[:, 1:-1] != model.primer).all(1)] for each in sections)
        sections = [each for each in within if len(each)]
    rows: list[Iterable[list[str]]]
    rows = [_rows(model, each, words, top=each is sections[-1]) for each in sections]
    sizes = [len(each) for each in sections]
    if by_word:
        rows = [_with_markers(each) for each in rows]
        sizes[0] += 1  # the primer has two lines
    else:
        rows[0] = chain(([NEVER, marker] for marker in MARKERS), rows[0])
        sizes[0] += len(MARKERS)
    return list(zip(sizes, rows, strict=True))


def write_arpa(model: NgramModel, path: Path) -> None:
    sections = _file_sections(model)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n")
        for order, (size, _) in enumerate(sections, 1):
            file.write(f"ngram {order}={size}\n")
        for order, (_, rows) in enumerate(sections, 1):
            file.write(f"\n\\{order}-grams:\n")
            file.writelines("\t".join(row) + "\n" for row in rows)
        file.write("\n\\end\\\n")
