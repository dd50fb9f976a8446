"""The training text's counts, summed once so that a new text can look them up."""

import numpy as np
import scipy

from lmlab.core.arrays import find, run_starts
from lmlab.core.protocol import Floats, Tokens
from lmlab.nets.counts.experts import CountsConfig
from lmlab.nets.counts.grams import SortedText

UNMET = np.iinfo(np.int64).max  # the last key of each length, which stands for any other gram


class Tables:
    def __init__(self, tokens: Tokens, vocab_size: int, config: CountsConfig) -> None:
        self.config, self.vocab_size = config, vocab_size
        self.experts = [expert for expert in config.experts if expert.order]
        self.reach = max(config.reach, *(expert.lookback for expert in config.experts))
        self.tail = tokens[-(self.reach + config.longest) :]
        self.keys: list[Tokens] = []  # by length: the grams, sorted
        self.latest: list[Tokens] = []  # by length: each gram's last follower
        blocks = []  # by expert: (grams, vocabulary) counts
        whole = SortedText.of(tokens, vocab_size, config.longest)
        shorter = np.zeros(len(whole.text), np.int64)  # by place: the gram without its oldest token
        for length, grams in enumerate(whole.grams, 1):
            starts = run_starts(grams.group)
            places = grams.places[starts]
            keys = self._key(whole.text[places - length + 1], shorter[places])
            self.keys.append(np.append(keys, UNMET))
            shorter[grams.places] = grams.group
            if length > config.order:
                continue
            followers, lengths = whole.text[grams.places + 1], whole.match_lengths[grams.places + 1]
            last_followers = followers[np.roll(starts, -1) - 1]
            self.latest.append(np.concatenate([last_followers, [vocab_size]], dtype=np.int64))
            for expert in (each for each in self.experts if each.order == length):
                # What is recent is read from the tail, and the last place has no follower.
                kept = expert.keeps(lengths) & (followers < vocab_size) & (not expert.lookback)
                entries = np.ones(kept.sum(), np.float32), (grams.group[kept], followers[kept])
                blocks.append(scipy.sparse.csr_array(entries, shape=(len(keys) + 1, vocab_size)))
        self.counts = scipy.sparse.vstack(blocks, "csr")
        self.totals = self.counts.sum(1)
        self.first_rows = np.cumsum([0, *(block.shape[0] for block in blocks[:-1])])
        self.orders = np.array([expert.order for expert in self.experts])

    @staticmethod
    def _key(oldest: Tokens, shorter: Tokens) -> Tokens:
        return (oldest.astype(np.int64) << 32) + shorter

    def look_up(self, text: Tokens, places: Tokens) -> tuple[Tokens, Tokens, Tokens]:
        """For these places: the experts' rows of `counts`, latest followers, and match lengths."""
        gram, grams = np.zeros(len(places), np.int64), []
        lengths = np.zeros(len(places), np.uint8)
        for back, keys in enumerate(self.keys):
            index, met = find(keys, self._key(text[places - back], gram))
            gram = np.where(met, index, len(keys) - 1)
            grams.append(gram)
            lengths += met
        latest = np.array([table[gram] for table, gram in zip(self.latest, grams, strict=False)])
        return np.array(grams).T[:, self.orders - 1] + self.first_rows, latest.T, lengths

    def weighted_sums(self, rows: Tokens, weights: Floats) -> Floats:
        """From (places, experts) of each to (places, vocabulary)."""
        kind = self.counts.indices.dtype  # or SciPy converts the whole table at each call
        ends = np.arange(0, rows.size + 1, rows.shape[1], dtype=kind)
        entries = weights.ravel(), rows.ravel().astype(kind), ends
        chosen = scipy.sparse.csr_array(entries, shape=(len(rows), self.counts.shape[0]))
        return (chosen @ self.counts).toarray()
