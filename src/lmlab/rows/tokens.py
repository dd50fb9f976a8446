"""The table of tokens, and the shaded page, of rows that are read alone."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lmlab.core.protocol import Floats, Tokens
from lmlab.ngram.lookup import Lookup
from lmlab.ngram.model import NgramModel
from lmlab.rows.texts import Batch
from lmlab.rows.words import token_offsets
from lmlab.scoring.tables import join, token_rows
from lmlab.scoring.windows import sliding


def sequences(batch: Batch) -> Iterator[Tokens]:
    """Of the rows that have a score."""
    for row in np.flatnonzero(batch.scored):
        yield batch.tokens[batch.bounds[row] : batch.bounds[row + 1]]


def _top_predictions(batch: Batch) -> tuple[Tokens, Floats]:
    model, places = batch.model, batch.places
    if isinstance(model, NgramModel):
        reach = places - batch.bounds[:-1].repeat(batch.counts)
        return Lookup(model, batch.tokens, places, reach=reach).top_predictions()
    predictions = (*sliding(model, sequence) for sequence in sequences(batch))
    targets = np.insert(batch.tokens[places], 0, model.primer)
    columns = join(token_rows(model.tokenizer, predictions, targets))
    return columns["top"], columns["confidence"]


def token_table(batch: Batch, first_row: int) -> pa.Table:
    """An `offset` counts from the start of its row."""
    top, confidence = _top_predictions(batch)
    columns = {
        "row": first_row + np.arange(len(batch.texts)).repeat(batch.counts),
        "token": batch.tokens[batch.places],
        "offset": token_offsets(batch)[batch.places],
        "bits": batch.token_bits[batch.places].astype(np.float32),
        "top": top.astype(np.int32),
        "confidence": confidence.astype(np.float32),
    }
    return pa.table(columns)
