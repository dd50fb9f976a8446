"""A list of texts, as Python hands it over, each scored alone."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pandas import DataFrame, Series

from lmlab.core.errors import LabError
from lmlab.rows.progress import progress
from lmlab.rows.texts import Batch, Reading, checked, lengths, within


def _listed(texts: Any, name: str) -> list[Any]:
    if isinstance(texts, str | bytes | dict | DataFrame) or not isinstance(texts, Iterable):
        raise LabError(f"{name} must be a list or a Series of strings, not {type(texts).__name__}")
    return texts.tolist() if isinstance(texts, Series) else list(texts)


def score_list(reading: Reading, cells: Any, before: Any) -> DataFrame:
    """`before` is a prefix for each text, or one for all, or None."""
    texts, faults = checked(_listed(cells, "texts"))
    column = pa.array(texts, pa.large_string())
    sizes, prefixes = pc.binary_length(column).to_numpy(), []
    if before is not None:
        prefixes = [before] * len(texts) if isinstance(before, str) else _listed(before, "prefixes")
        if len(prefixes) != len(texts):
            raise LabError(f"there are {len(texts):,} texts but {len(prefixes):,} prefixes")
        prefixes, wrong = checked(prefixes)
        faults = {row: f"in the prefix: {fault}" for row, fault in wrong.items()} | faults
        sizes = sizes + lengths(prefixes)

    def table(part: slice) -> pa.Table:
        return Batch(reading, texts[part], within(faults, part), prefixes[part]).table()

    tables = []
    with progress("rows", len(texts)) as bar, ThreadPoolExecutor(2) as pool:
        # With counts, one batch is prepared while another is looked up. Torch has its own threads.
        each = partial(pool.map, buffersize=2) if reading.is_counted else map
        for scored in each(table, reading.batches(sizes)):
            tables.append(scored)
            bar.update(len(scored))
    frame = pa.concat_tables(tables).add_column(0, "text", column).to_pandas()
    return frame.set_axis(cells.index) if isinstance(cells, Series) else frame
