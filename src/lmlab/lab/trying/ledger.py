"""The lab's table of every idea that was tried, losers included."""

import csv
import json
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path

from filelock import FileLock

from lmlab.core.files import write_text
from lmlab.core.params import Json

TRIED, LOCK = Path("reports/tried.csv"), Path(".dvc/tmp/tried.lock")
COLUMNS = [
    *("time", "name", "against", "half", "verdict", "difference", "low", "high", "seeds"),
    *("multiplier", "reason", "entry", "sha256", "text_sha256"),
]


def read() -> list[Json]:
    if not TRIED.exists():
        return []
    with TRIED.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file))


def _cell(value: object) -> object:
    """A spreadsheet would run a text that begins as a formula does."""
    if isinstance(value, float):
        return round(value, 5)
    if isinstance(value, dict):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and value.startswith((*"=+-@\t\r",)) else value


def add(result: Json) -> None:
    now = {"time": datetime.now(UTC).isoformat(timespec="seconds")}
    row = {key: _cell((now | result).get(key)) for key in COLUMNS}
    with FileLock(LOCK):
        rows, table = [*read(), row], StringIO()
        columns = [*dict.fromkeys(filter(None, [*rows[0], *COLUMNS]))]  # with any of the user's own
        writer = csv.DictWriter(table, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_text(TRIED, table.getvalue())


def entry_of(name: str) -> Json | None:
    """The entry that an idea was last tried with."""
    entries = [row.get("entry") for row in read() if row.get("name") == _cell(name)]
    return json.loads(entries[-1] or "null") if entries else None


def history(result: Json) -> Json:
    """How many other ideas this text has judged, and how often its second half has been used."""
    rows = [row for row in read() if row.get("text_sha256") == result["text_sha256"]]
    scored = [row for row in rows if row.get("difference")]
    others = {(row.get("sha256"), row.get("entry")) for row in scored}
    others -= {(result["sha256"], _cell(result["entry"]))}
    return {"tried": len(others), "confirmations": sum(r.get("half") == "second" for r in scored)}
