"""Download the corpus, or read the user's files, into one text."""

from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from lmlab.core.errors import LabError
from lmlab.core.files import atomic_folder, write_json
from lmlab.core.folders import RAW, RECORDS
from lmlab.core.params import Params
from lmlab.corpus.documents import CorpusConfig, pack
from lmlab.corpus.download import fetch
from lmlab.corpus.listing import list_files
from lmlab.process.inputs import INPUTS
from lmlab.process.stage import run


def main(params: Params) -> Path:
    config: CorpusConfig = params.get("corpus", CorpusConfig)
    INPUTS.add(Path(config.path))
    with atomic_folder(RAW) as out:
        files = list_files(Path(config.path))
        if files and config.url:
            raise LabError(f"{config.path} holds text and corpus.url is set; set it to null")
        with TemporaryDirectory() as folder:
            fetched = [fetch(config.url, config.sha256 or "", Path(folder))] if config.url else []
            text, about = pack(files or fetched, config)
        (out / "corpus.txt").write_bytes(text)
        about["sha256"] = sha256(text).hexdigest()
        # The hash stands for where the text came from, so that moving it retrains nothing.
        settings = config.model_dump(exclude={"path", "url", "encoding"})
        about["made_from"] = {"corpus": settings | {"sha256": about["sha256"]}}
        write_json(out / "summary.json", about)
    return RECORDS / "corpus.json"


if __name__ == "__main__":
    run(main)
