"""Where the pipeline keeps things."""

from pathlib import Path

VALIDATED = Path(".validated")  # the mark of a copy of the lab in which `validate` has passed
CHECKPOINTS = Path(".checkpoints")  # outside the stages' outputs, which DVC deletes before a run
IDEA_LINKS = Path(".ideas")  # to the files of ideas, through which DVC sees their edits
RAW = Path("data/raw")
CORPUS, GIVEN = RAW / "corpus.txt", RAW / "given"
SPLITS = Path("data/splits")
TRAIN, VALID, TEST = SPLITS / "train.txt", SPLITS / "valid.txt", SPLITS / "test.txt"
OTHERS = SPLITS / "others"  # further texts that every model is scored on
ENTRIES = Path("data/entries")
TOKENIZERS = Path("data/tokenizers")
MODELS = Path("data/models")
TRAINING = Path("data/training")
SCORES = Path("data/scores")
STUDIES = Path("data/studies")
METRICS, RESULTS = Path("reports/metrics.json"), Path("reports/results.json")
# A stage's record lies in its output. If that would rerun all that follows, it lies apart.
RECORD, RECORDS, REPORTED_RECORDS = "record.json", Path("data/records"), Path("reports/records")
CURVES, MODEL_METRICS = Path("reports/curves"), Path("reports/scores")
SEEN_TEXT = "seen.parquet"  # beside a model's scores: the characters that it was trained on


def seed_folder(folder: Path, index: int) -> Path:
    """Of a model or of its scores. The first seed has the folder itself."""
    return folder / "seeds" / str(index) if index else folder


def seed_folders(folder: Path) -> list[Path]:
    later = len(list(folder.glob("seeds/[0-9]*")))
    return [seed_folder(folder, index) for index in range(1 + later)]


def scored_texts() -> dict[str, Path]:
    """By name: the validation text, any test text, and any further ones."""
    paths = (VALID, TEST, *sorted(OTHERS.glob("*.txt")))
    return {path.stem: path for path in paths if path == VALID or path.exists()}


def text_folder(folder: Path, name: str) -> Path:
    """Of a seed's tables on one text. The validation text has the seed's folder itself."""
    return folder if name == "valid" else folder / "texts" / name
