import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from lmlab.core.errors import LabError
from lmlab.corpus import documents, download
from lmlab.corpus.documents import CorpusConfig, pack
from lmlab.corpus.listing import list_files
from lmlab.corpus.split import SplitConfig, overlap, split
from lmlab.tokenizers.held_out import TrainingTokens

BODY = b"To be, or not to be\n" * 100
SHA256 = hashlib.sha256(BODY).hexdigest()
TEXT = "Café 中文 🐕 “quoted”\n" * 400


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write({"/good": BODY, "/corrupt": BODY.upper()}.get(self.path, BODY[:10]))
        if self.path == "/stalled":
            self.rfile.read()  # until the client hangs up

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_download(server, tmp_path):
    assert download.fetch(f"{server}/good", SHA256, tmp_path).read_bytes() == BODY


@pytest.mark.parametrize("name", ["missing", "corrupt", "short", "stalled"])
def test_a_failed_download_explains_itself_and_leaves_nothing(server, tmp_path, name, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.3)
    with pytest.raises(LabError, match=rf"(?s){server}/{name}.*LMLAB_MIRROR.*make demo"):
        download.fetch(f"{server}/{name}", SHA256, tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_mirror_comes_first_and_is_searched_by_hash(server, tmp_path, monkeypatch):
    Path("a").write_bytes(b"other")
    Path("b").write_bytes(BODY)
    monkeypatch.setenv("LMLAB_MIRROR", str(tmp_path))
    assert download.fetch(f"{server}/missing", SHA256, tmp_path / "out") == tmp_path / "b"


def read(data, **config):
    Path("my book.txt").write_bytes(data)
    return pack([Path("my book.txt")], CorpusConfig(**config))[0].decode()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_as_people_save_them(newline, mark):
    assert read((mark + TEXT.replace("\n", newline)).encode()) == TEXT


def test_other_encodings_can_be_named():
    assert read(TEXT.encode("utf-16"), encoding="utf-16") == TEXT
    with pytest.raises(LabError, match=r"corpus\.encoding: 'latin-99'"):
        read(b"text", encoding="latin-99")


@pytest.mark.parametrize(
    ("data", "offset"),
    [
        ("café au lait".encode("cp1252"), 3),
        (TEXT.encode("utf-16"), 0),
        ("plain".encode("utf-16-le"), 1),
        (b"x" * 3_000_000 + b"\xff", 3_000_000),
        (b"\x89PNG\r\n", 0),
    ],
    ids=["cp1252", "utf-16", "utf-16 with no mark", "late", "binary"],
)
def test_undecodable_files_name_the_file_the_offset_and_the_param(data, offset):
    with pytest.raises(LabError, match=rf"my book.txt .* offset {offset};.*corpus.encoding"):
        read(data)


def test_size_limits(monkeypatch):
    with pytest.raises(LabError, match="0 characters; the minimum is 5,000"):
        read(b"")
    monkeypatch.setattr(documents, "MAX_BYTES", 6000)
    with pytest.raises(LabError, match="the limit is 6,000"):
        read(b"\xff" * 6001)


def test_markers():
    book = f"licence\n*** START OF IT ***\n{TEXT}*** END OF IT ***\nlicence".encode()
    assert read(book, start="START OF", end="END OF") == TEXT
    assert read(book, start="START OF IT ***\n", end="END OF") == TEXT  # as a YAML block gives it
    with pytest.raises(LabError, match=r"corpus.start 'BEGIN' does not occur in my book"):
        read(book, start="BEGIN")


def test_a_folder_is_packed_without_duplicates_or_hidden_files():
    files = {"b/2.txt": "two", "a.txt": TEXT, "c.txt": TEXT, "d.txt": "", ".git/x": "hidden"}
    files |= dict.fromkeys(["a.txt.dvc", "b/3.partial", "__pycache__/x"], "not text")
    for name, text in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(text.encode())
    Path("in/b/2.txt").rename("elsewhere")
    Path("in/b/2.txt").symlink_to("../../elsewhere")
    text, counts = pack(list_files(Path("in")), CorpusConfig())
    assert text.decode() == TEXT + "\0two"
    assert counts == {"characters": len(TEXT) + 4, "documents": 2, "duplicates": 1}


def test_numbered_files_are_read_in_order_of_their_numbers():
    names = ["01", "1", "ch1", "ch2", "ch10", "end"]
    for name in reversed(names):
        Path(name).touch()
    assert [file.name for file in list_files(Path())] == names


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Path("loop").symlink_to("."), "loop is a link"),
        (lambda: Path("dvc.yaml").touch(), "dvc.yaml belongs to a DVC pipeline"),
        (lambda: Path("caf\udce9").touch(), "caf.* is not UTF-8"),
    ],
)
def test_what_dvc_could_not_watch_is_refused(make, message):
    make()
    with pytest.raises(LabError, match=message):
        list_files(Path())


def test_split():
    assert (SplitConfig().cut(11), SplitConfig(max_valid=1).cut(11)) == (9, 10)
    assert split(["aé", "b🐕a", "\r"], 3, Path("train"), Path("valid")) == "\rabé🐕"
    assert [Path(part).read_bytes().decode() for part in ("train", "valid")] == ["aéb", "🐕a\r"]


@given(st.integers(2, 5000), st.floats(0.001, 0.5))
def test_the_held_out_slice_is_not_trained_on(length, share):
    seen = TrainingTokens(np.arange(length), share)
    rest, held = seen.last(length), seen.held_out
    assert len(held) and sorted([*rest, *held]) == list(range(length))
    for count in (1, length // 3 + 1, len(seen), length + 1):
        assert seen.last(count).tolist() == seen[np.arange(len(seen))][-count:].tolist()


def test_overlap_counts_long_runs_only():
    train, new = tiny.random_text(5000), tiny.random_text(1000, seed=1).upper()
    blocks = [train[:2000], train[2000:2010], train[2010:]]
    assert overlap(blocks, new[:437] + train[1950:2050] + new[600:] + train[:63]) == 0.1
    assert overlap(blocks, "short") == 0
