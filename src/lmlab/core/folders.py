"""Where the pipeline keeps things."""

from pathlib import Path

RAW = Path("data/raw")
SPLITS = Path("data/splits")
TRAIN, VALID = SPLITS / "train.txt", SPLITS / "valid.txt"
TOKENIZERS = Path("data/tokenizers")
MODELS = Path("data/models")
TRAINING = Path("data/training")
SCORES = Path("data/scores")
STUDIES = Path("data/studies")
SWEEPS = Path("data/sweeps")
METRICS, RESULTS = Path("reports/metrics.json"), Path("reports/results.json")
