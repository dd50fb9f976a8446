"""Download the corpus, or read the user's files, into one text."""

from pathlib import Path
from tempfile import TemporaryDirectory

from lmlab.core.errors import LabError
from lmlab.core.files import write_json, write_text
from lmlab.core.params import Params
from lmlab.core.stage import refuse_edited, run
from lmlab.corpus.documents import CorpusConfig, list_files, pack
from lmlab.corpus.download import fetch


def main(params: Params) -> None:
    config: CorpusConfig = params.get("corpus", CorpusConfig)
    files = list_files(Path(config.path))
    if files and config.url:
        raise LabError(f"{config.path} holds text and corpus.url is set; set corpus.url to null")
    with TemporaryDirectory() as folder:
        fetched = [fetch(config.url, config.sha256 or "", Path(folder))] if config.url else []
        text, about = pack(files or fetched, config)
    refuse_edited(files)
    write_text(Path("data/raw/corpus.txt"), text)
    write_json(Path("data/raw/summary.json"), about)


if __name__ == "__main__":
    run(main)
