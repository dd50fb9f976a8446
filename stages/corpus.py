"""Download the corpus, or read the user's files, into one text and any given splits."""

from pathlib import Path
from tempfile import TemporaryDirectory

from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import RAW, RECORDS
from lmlab.core.params import Params
from lmlab.corpus.account import describe
from lmlab.corpus.gather import gather, refuse_to_replace
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.sources import locate
from lmlab.lab.stage.inputs import INPUTS
from lmlab.lab.stage.main import run


def main(params: Params) -> Path:
    config: CorpusConfig = params.get("corpus", CorpusConfig)
    refuse_to_replace(RAW, config)
    INPUTS.add(Path(config.path))
    with atomic_folder(RAW) as out, TemporaryDirectory() as downloads:
        sources = locate(config, Path(downloads))
        summary = gather(sources, config, out)
        write_json(out / "summary.json", summary)
        print(*describe(sources, summary, out), sep="\n")
    return RECORDS / "corpus.json"


if __name__ == "__main__":
    run(main)
