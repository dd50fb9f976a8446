import gzip
import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from corpora import packed, write
from hypothesis import given
from hypothesis import strategies as st

from lmlab.core.errors import LabError
from lmlab.corpus import download
from lmlab.corpus import read as reading
from lmlab.corpus.listing import list_files
from lmlab.tokenizers.tokens import TrainingTokens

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
    return packed("my book.txt", **config).text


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
    monkeypatch.setattr(reading, "MAX_BYTES", 6000)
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
    write(files)
    Path("in/b/2.txt").rename("elsewhere")
    Path("in/b/2.txt").symlink_to("../../elsewhere")
    text, counts, _ = packed("in")
    assert text == TEXT + "\0two"
    assert counts.items() >= {"characters": len(TEXT) + 4, "documents": 2, "duplicates": 1}.items()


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
        (lambda: os.mkfifo("queue.txt"), "queue.txt is a pipe"),
    ],
)
def test_what_dvc_could_not_watch_is_refused(make, message):
    make()
    with pytest.raises(LabError, match=message):
        list_files(Path())


@given(st.integers(2, 5000), st.floats(0.001, 0.5))
def test_the_held_out_slice_is_not_trained_on(length, share):
    seen = TrainingTokens(np.arange(length), share)
    rest, held = seen.joined(), seen.held_out
    assert len(held) and sorted([*rest, *held]) == list(range(length))
    for count in (1, length // 3 + 1, len(seen), length + 1):
        last = TrainingTokens(np.arange(length), share, count)
        assert last.joined().tolist() == last[np.arange(len(last))].tolist() == [*rest[-count:]]


def test_a_mirrored_file_is_read_as_its_url_says(tmp_path, monkeypatch):
    content = gzip.compress(json.dumps({"text": TEXT}).encode())
    write({"0123": content}, "mirror")
    Path("text").mkdir()
    monkeypatch.setenv("LMLAB_MIRROR", "mirror")
    url, sha256 = "http://127.0.0.1/rows.jsonl.gz?download=1", hashlib.sha256(content).hexdigest()
    assert packed("text", url=url, sha256=sha256).text == TEXT


def test_what_is_not_the_text_is_left_out_and_listed():
    junk = {
        "a.txt~": TEXT[::-1],
        "Thumbs.db": b"\xd0\xcf\x11\xe0",
        "cover.PNG": b"\x89PNG\r\n",
        "paper.pdf": b"%PDF-1.4 \xe2\xe3",
        "weights": b"\x93NUMPY\x01\0",
        "index.csv": "title,file\nOne,a.txt\n",
        "package.json": '{\n "name": "book"\n}',
        "node_modules/x/y.txt": "theirs",
        "sub/run.log": "noise",
        "sub/unwatched.txt": "secret",
    }
    rules = {".gitignore": "node_modules/\n*.log\n/big.txt", "sub/.gitignore": "!keep.log"}
    rules |= {"sub/.dvcignore": "unwatched.txt", "big.txt.dvc": ""}
    write(junk | rules | {"a.txt": TEXT, "big.txt": "added to DVC", "sub/keep.log": "kept"})
    text, _, remarks = packed("in")
    assert text.split("\0") == [TEXT, "added to DVC", "kept"]
    assert sorted(remarks) == [
        "Left out 1 (ignored by DVC): in/sub/unwatched.txt",
        "Left out 2 (backups and system files): in/Thumbs.db, in/a.txt~",
        "Left out 2 (ignored by git): in/node_modules/, in/sub/run.log",
        "Left out 2 (tables with no column of text): in/index.csv, in/package.json",
        "Left out 3 (not text): in/cover.PNG, in/paper.pdf, in/weights",
    ]


def test_ignore_files_mean_what_they_mean_to_git():
    names = ["a.log", "b/a.log", "b/c.txt", "build/x", "b/build", "d/e/f.md", "d/g.md", "h i.txt"]
    write(dict.fromkeys(names, "x") | {"b/.gitignore": "!a.log\r\n/c.*\r\n"})
    write({".gitignore": "\ufeff*.log\n# d\nbuild/\n!build/x\nd/**/f.md\nh\\ i.txt\n"})
    command = "git init -q && git ls-files -z --others --exclude-per-directory=.gitignore"
    listed = subprocess.check_output(command, shell=True, cwd="in", text=True).split("\0")
    assert {str(file) for file in list_files(Path("in"))} == {
        f"in/{name}" for name in listed if name and not name.endswith(".gitignore")
    }


def test_a_folder_that_git_ignores_whole_is_read():
    write({".gitignore": "*", "a.txt": TEXT})
    assert packed("in").text == TEXT


@pytest.mark.parametrize("include", ["*.md", "docs/**/*.md", ["x/*.md", "*.none"]])
def test_include_chooses_files(include):
    write({"docs/x/a.md": TEXT, "docs/b.rst": b"\xff"})
    assert packed("in", include=include)[::2] == (
        TEXT,
        ["Left out 1 (not in corpus.include): in/docs/b.rst"],
    )
    with pytest.raises(LabError, match=r"no file is left.*corpus.include.*b.rst"):
        packed("in", include="*.tex")


@pytest.mark.parametrize("name", ["b.txt", "b.rst", "b"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_text_that_cannot_be_decoded_is_not_passed_over(name, encoding):
    write({"a.txt": "plain " * 999, name: "café".encode(encoding)})
    with pytest.raises(LabError, match=rf"in/{name} is not utf-8"):
        packed("in")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_mixture_of_encodings_is_refused_with_the_files_of_each(encoding):
    french = "Où est passé l'été ?\n" * 300
    write({"a": french, "b": french.encode("cp1252"), "c": "\ufeffplain", "d": "plain"})
    with pytest.raises(LabError, match=r"UTF-8: in/a, in/c\. Not UTF-8: in/b\."):
        packed("in", encoding=encoding)
    assert packed("in", encoding="cp1252", include=["b", "d"]).text == french + "\0plain"


def test_a_dvc_project_among_the_texts_is_refused():
    write({"a.txt": TEXT, "sub/deep/b.txt": "more", "sub/.dvc/config": ""})
    with pytest.raises(LabError, match=r"in/sub has a \.dvc of its own"):
        packed("in")
