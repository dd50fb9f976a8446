"""A list of texts, as Python hands it over, each scored alone."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
lazy from pandas import DataFrame, Series

from lmlab.core.errors import LabError
from lmlab.core.progress import progress
from lmlab.rows.texts import Batch, Reading, checked, lengths, within
from lmlab.tokenizers.batches import in_threads


def _listed(texts: Any, name: str) -> list[Any]:
    if isinstance(texts, str | bytes | dict | DataFrame) or not isinstance(texts, Iterable):
        raise LabError(f"{name} must be a list or a Series of strings, not {type(texts).__name__}")
    return texts.tolist() if isinstance(texts, Series) else list(texts)


def score_list(reading: Reading, cells: Any, before: Any) -> DataFrame:
    """`before` is a prefix for each text, or one for all, or None."""
    texts, faults = checked(_listed(cells, "texts"))
    sizes, prefixes = lengths(texts), list[str]()
    if before is not None:
        prefixes = [before] * len(texts) if isinstance(before, str) else _listed(before, "prefixes")
        if len(prefixes) != len(texts):
            raise LabError(f"there are {len(texts):,} texts but {len(prefixes):,} prefixes")
        prefixes, wrong = checked(prefixes)
        faults = {row: f"in the prefix: {fault}" for row, fault in wrong.items()} | faults
        sizes = sizes + lengths(prefixes)

    def scored(part: slice) -> pa.Table:
        table = Batch(reading, texts[part], within(faults, part), prefixes[part]).table()
        return table.add_column(0, "text", pa.array(texts[part], pa.large_string()))

    each = in_threads if reading.is_counted else map  # torch has its own threads
    tables = []
    with progress("rows", len(texts)) as bar:
        for table in each(scored, reading.batches(sizes)):
            tables.append(table)
            bar.update(len(table))
    frame = pa.concat_tables(tables).to_pandas()
    return frame.set_axis(cells.index) if isinstance(cells, Series) else frame
