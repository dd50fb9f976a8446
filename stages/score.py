"""Score one model on the validation text, with sliding and with disjoint windows."""

from hashlib import sha256

from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import MODELS, SCORES, VALID
from lmlab.core.params import Params, Runtime
from lmlab.core.stage import run
from lmlab.core.stored import Stored
from lmlab.corpus.parts import stored_blocks
from lmlab.inference.loading import build
from lmlab.scoring.tables import token_rows, total, written
from lmlab.scoring.windows import cache_bytes, disjoint, sliding
from lmlab.tokenizers.tokens import primed


def main(params: Params, name: str) -> None:
    stored = Stored.read(MODELS / name)
    model = build(stored, params.get("runtime", Runtime))
    tokenizer = model.tokenizer
    tokens = primed(tokenizer, model.primer, stored_blocks(VALID))
    with atomic_folder(SCORES / name) as folder:
        score, windows = (
            total(tokenizer, written(token_rows(tokenizer, way(model, tokens), tokens), path))
            for way, path in [
                (sliding, folder / "tokens.parquet"),
                (disjoint, folder / "windows.parquet"),
            ]
        )
        summary = score.to_json() | {
            "bpc_windows": windows.bpc,
            "text_sha256": sha256(VALID.read_bytes()).hexdigest(),
            "context": model.context,
            "vocab_size": len(tokenizer.pieces),
            "cache_bytes": cache_bytes(model),
        }
        write_json(folder / "summary.json", summary | stored.config)
    print(f"{name}: {score.bpc:.4f} bits a character ({windows.bpc:.4f} in disjoint windows)")


if __name__ == "__main__":
    run(main)
