"""A few lines that say what was read, so that a wrong guess shows before any training."""

from pathlib import Path

from lmlab.core.folders import CORPUS
from lmlab.core.params import Json
from lmlab.core.protocol import END_OF_TEXT
from lmlab.corpus.read import first_text, named, opening, plain_name
from lmlab.corpus.roles import named_as_held_out
from lmlab.corpus.rows import text_fields
from lmlab.corpus.sources import Sources

ROLES = {"valid": "Validation text", "test": "Test text"}
MARKUP = (".html", ".htm", ".xhtml", ".xml", ".rtf", ".ipynb", ".srt", ".vtt", ".eml", ".mbox")
DROPPED = {
    "duplicates": "Copies dropped: {:,} (corpus.keep_copies keeps them).",
    "empty_rows": "Empty rows skipped: {:,}.",
    "nul_characters": "NUL characters dropped: {:,}.",
    "licence_characters": "Left out Project Gutenberg's preamble and licence: {:,} characters.",
}
SHOWN = 5  # files of a list


def _files(role: str, files: list[Path], sources: Sources) -> str:
    line = f"{role}: {named(files, SHOWN)}"
    tables = filter(sources.is_table, files[:SHOWN])
    fields = dict.fromkeys(field for file in tables for field in text_fields(file, sources.options))
    if not fields:
        return line
    return f"{line} ({'field' if len(fields) == 1 else 'fields'} {named([*map(repr, fields)])})"


def describe(sources: Sources, summary: Json, raw_folder: Path) -> list[str]:
    """`summary` is what `gather` gave when it wrote `raw_folder`."""
    lines = [_files("Training text", sources.train, sources)]
    for name, files in sources.given.items():
        lines.append(_files(ROLES.get(name, f"Further text {name}"), files, sources))
    lines += sources.remarks
    lines += [line.format(summary[key]) for key, line in DROPPED.items() if summary.get(key)]
    if marked_up := [file for file in sources.files if plain_name(file).suffix in MARKUP]:
        advice = "to learn the words alone, convert it to plain text"
        lines.append(f"Markup is read as text in {named(marked_up, SHOWN)}; {advice}.")
    if len(sources.train) > 1 and (doubtful := named_as_held_out(sources.train)):
        lines.append(f"Trained on despite the name: {named(doubtful, SHOWN)}; see --valid, --test.")
    first = first_text(raw_folder / CORPUS.name, "utf-8").partition(END_OF_TEXT)[0]
    counts = "Documents: {documents:,}. Characters: {characters:,}.".format(**summary)
    return [*lines, f"{counts} The first starts: {opening(first.lstrip())}"]
