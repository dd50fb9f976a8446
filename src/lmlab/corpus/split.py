"""Holding out validation and test text that stands for the whole corpus.

Every document is cut in three: training, validation, test. A long document gives its last parts.
Short ones are shuffled by a hash of their content, and each goes whole to one side.
"""

import shutil
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from lmlab.core.arrays import code_points
from lmlab.core.errors import LabError
from lmlab.core.files import read_json, stored_blocks, write_json, write_text
from lmlab.core.folders import CORPUS, GIVEN, OTHERS
from lmlab.core.params import Config, Json
from lmlab.core.protocol import Tokens
from lmlab.core.seen import PASSAGE, Seen
from lmlab.corpus.order import is_sorted
from lmlab.corpus.packed import Packed, blocks_of, digests

PARTS = ("train", "valid", "test")
MANY = 20  # documents. With fewer, or above this fraction of the corpus, one is too much to draw
LONG = 200_000  # characters; so is a document of this length
MAX_COMPARED = 4_000_000  # bytes of a held-out text that are looked for in training


class SplitConfig(Config):
    train_share: Annotated[float, Field(ge=0.5, le=0.999)] = 0.9
    test_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.0  # comes out of the rest
    max_valid: PositiveInt = 2_000_000  # characters; past this the training part takes the rest
    by: Literal["documents", "end"] = "documents"
    seed: NonNegativeInt = 0
    max_overlap: Annotated[float, Field(ge=0, le=1)] = 0.5

    def check(self) -> None:
        if self.train_share + self.test_share > 0.9991:
            raise ValueError("train_share and test_share leave nothing for validation")

    def sizes(self, characters: int, given: set[str]) -> tuple[int, int]:
        """How many characters to hold out for validation and for test."""
        test = round(self.test_share * characters)
        valid = min(characters - int(self.train_share * characters) - test, self.max_valid)
        return 0 if "valid" in given else valid, 0 if "test" in given else test


def _tails(text: Packed, start: int, stop: int, kept: int, valid: int) -> Tokens:
    """Where training, validation and test begin in a span of bytes, and where it ends."""
    middle = text.after(start, kept)
    return np.array([start, middle, text.after(middle, valid), stop])


def _how_many(lengths: Tokens, wanted: float, limit: float = np.inf) -> int:
    """The number of these documents whose total is nearest to `wanted`, and not above `limit`."""
    ends = np.cumsum(lengths)
    fitting = (ends - lengths / 2 <= wanted) & (ends <= limit)
    return max(int(fitting.sum()), wanted > 0)


def _drawn(text: Packed, order: Tokens, valid: int, test: int, max_valid: int) -> Tokens:
    """Like `_tails`, for documents that go whole: the first for test, the next for validation."""
    lengths = text.lengths[order] + 1
    share = lengths.sum() / (text.characters + 1)  # the long documents give the rest
    tested = _how_many(lengths, share * test)
    held_out = tested + _how_many(lengths[tested:], share * valid, share * max_valid)
    rank, starts, stops = np.arange(len(order)), text.starts[order], text.stops[order]
    to_valid, to_test = (np.where(rank < count, starts, stops) for count in (held_out, tested))
    return np.column_stack([starts, to_valid, to_test, stops])


def cuts(text: Packed, config: SplitConfig, given: set[str]) -> Tokens:
    """A row of four byte offsets for each document, between which lie its three parts."""
    total = text.characters
    valid, test = config.sizes(total, given)
    if len(text) == 1 or config.by == "end":
        return _tails(text, 0, int(text.stops[-1]), total - valid - test, valid)[None]
    short = text.lengths <= min(total / MANY, LONG)
    short &= short.sum() >= MANY
    rows = []
    for index in np.flatnonzero(~short):
        length = int(text.lengths[index])
        own_valid, own_test = length * valid // total, length * test // total
        kept = length - own_valid - own_test
        rows.append(_tails(text, int(text.starts[index]), int(text.stops[index]), kept, own_valid))
    if short.any():
        order = digests(blocks_of(text.path), f"{config.seed}:".encode()).argsort(kind="stable")
        rows.append(_drawn(text, order[short[order]], valid, test, config.max_valid))
    return np.vstack(rows)


def _overlap(seen: Seen, held_out: Path, config: SplitConfig) -> float:
    step = 1 + held_out.stat().st_size // MAX_COMPARED
    sample = islice(stored_blocks(held_out), 0, None, step)
    if (share := float(seen.within(sample).mean())) > config.max_overlap:
        raise LabError(
            f"{share:.0%} of the {held_out.stem} text also occurs in the training text, so its "
            "score would measure memory; remove the repeats, or allow them by split.max_overlap: 1"
        )
    return share


def _alphabet(files: list[Path]) -> tuple[str, dict[str, int]]:
    """The characters of all these texts, and the length of each."""
    met, lengths = np.zeros(0x110000, bool), dict.fromkeys((file.stem for file in files), 0)
    for file in files:
        for block in stored_blocks(file):
            met[code_points(block)] = True
            lengths[file.stem] += len(block)
    return "".join(map(chr, np.flatnonzero(met))), lengths


def split(raw: Path, config: SplitConfig, out: Path) -> Json:
    """Write the splits of the corpus stage's folder into `out`, and describe them."""
    text = Packed.open(raw / CORPUS.name)
    given = {file.stem: file for file in sorted((raw / GIVEN.name).glob("*.txt"))}
    holds_out = any(config.sizes(text.characters, set(given)))
    if holds_out and len(text) < MANY and config.by == "documents" and is_sorted(text.path):
        raise LabError(
            "the text's lines are sorted, so its end is unlike the rest; to split them at random, "
            'set corpus.separator to "\\n", or to hold out the end all the same, split.by to end'
        )
    edges = cuts(text, config, set(given))
    files = {name: out / f"{name}.txt" for name in PARTS}
    for index, name in enumerate(PARTS):
        if (edges[:, index] < edges[:, index + 1]).any():
            text.copy(edges[:, index], edges[:, index + 1], files[name])
    for name, file in given.items():
        files.setdefault(name, out / OTHERS.name / file.name).parent.mkdir(exist_ok=True)
        shutil.copyfile(file, files[name])
    if not files["valid"].exists():
        raise LabError("the split leaves no validation text; raise split.max_valid")

    alphabet, lengths = _alphabet([file for file in files.values() if file.exists()])
    write_text(out / "alphabet.txt", alphabet)
    summary: Json = {f"{name}_characters": lengths[name] for name in PARTS if name in lengths}
    summary |= {"distinct_characters": len(alphabet), "given": list(given), "overlap_run": PASSAGE}
    seen = Seen.of(stored_blocks(files["train"]))
    seen.write(out)
    summary["overlap"] = _overlap(seen, files["valid"], config)
    if "test" in lengths:
        summary["overlap_test"] = _overlap(seen, files["test"], config)
    return summary


def write_splits(raw: Path, config: SplitConfig, out: Path) -> None:
    """`split`, with a summary that says what the splits were made from."""
    about = read_json(raw / "summary.json")
    made_from = about["made_from"] | {"split": config.model_dump(exclude={"max_overlap"})}
    write_json(out / "summary.json", about | split(raw, config, out) | {"made_from": made_from})
