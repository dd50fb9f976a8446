import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch

from lmlab import api, cli
from lmlab.core.errors import plain_errors

LMLAB = [sys.executable, "-m", "lmlab.cli"]
COMMANDS = ["try", "worker", "init", "upgrade", "repro", "check", "status"]
COMMANDS += ["train", "sample", "score", "pairs", "compare", "size", "export"]
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def lmlab(monkeypatch, capfd):
    """Run a command among two model folders and a text; give its exit status and its output."""
    tiny.saved_network().write(Path("net"))
    tiny.saved_ngram(tiny.dataset("abc" * 99, tiny.LETTERS)).write(Path("kn"))
    Path("text").write_text("abc" * 99)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["lmlab", *shlex.split(command)])
        try:
            cli.main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        out, err = capfd.readouterr()
        return (1, out, status) if isinstance(status, str) else (status, out, err)

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_parses(lmlab, command):
    status, out, _ = lmlab(f"{command} --help")
    example = shlex.split(out.removeprefix("example: lmlab ").partition("\n\n")[0])
    assert status == 0 and cli.parsed(example)["run"].__name__.removesuffix("_") == command


def test_sample(lmlab):
    assert lmlab("sample kn --prompt ab --max-tokens 5 --temperature 0") == (0, "abcabca\n", "")
    assert lmlab("sample kn --max-tokens 4 --beams 2 --no-cache") == (0, "abca\n", "")
    assert lmlab("sample kn --max-tokens 0 --beams 2") == (0, "\n", "")
    assert (
        lmlab("sample net --seed 3 --max-tokens 50")[1]
        == api.load("net").sample("", 50, seed=3) + "\n"
    )


def test_score(lmlab):
    result = json.loads(lmlab("score net text --json")[1])
    assert {"bpc", "bits", "characters", "bytes", "tokens", "perplexity"} <= set(result)
    assert result["bpc"] == api.load("net").score_text("abc" * 99).bpc


def test_rows_and_pairs(lmlab):
    Path("in.csv").write_text("sentence_good,sentence_bad\nabc,acb\ncba,cab\nabx,ab\n")
    status, out, err = lmlab("score kn in.csv --field sentence_good --end --json")
    assert (status, json.loads(out)["tokens"]) == (0, 8) and "row 2: the tokenizer lacks" in err
    assert lmlab("score kn in.csv --field sentence_bad --rows out.csv --words out.jsonl")[0] == 0
    assert [len(Path(name).read_text().splitlines()) for name in ("out.csv", "out.jsonl")] == [4, 3]
    assert "Accuracy: 50.0% of 2 pairs" in lmlab("pairs kn in.csv")[1]
    assert json.loads(lmlab("pairs kn in.csv --json")[1])["failures"][0]["sentence_bad"] == "cab"


def test_bf16_is_close_to_the_default_and_only_for_networks(lmlab):
    exact, rounded = (
        json.loads(lmlab(f"score net text --json {flag}")[1])["bpc"]
        for flag in ("", "--precision bf16")
    )
    assert 0 < abs(rounded - exact) < 0.02
    assert "kn is not a network" in lmlab("sample kn --precision bf16")[2]


def test_compare_on_a_text(lmlab):
    tiny.saved_ngram(tiny.dataset("abc" * 99, tiny.LETTERS), "uniform", 1).write(Path("flat"))
    assert "kn is better than flat" in lmlab("compare flat kn --text text")[1]
    assert "kn is within noise of kn" in lmlab("compare kn kn --text text")[1]
    assert "A verdict needs seeds" in lmlab("compare net kn --text text")[1]


def cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-20])


def zero(path):
    weights = Path(path).read_bytes()
    middle = len(weights) - len(weights) // 4
    Path(path).write_bytes(weights[:middle] + bytes(64) + weights[middle + 64 :])


def configure(**net):
    config = json.loads(Path("net/config.json").read_text())
    config["params"]["net"] |= net
    Path("net/config.json").write_text(json.dumps(config))


def replace(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "command", "message"),
    [
        (None, "sample ghost", "ghost is neither"),
        (
            lambda: Path("params.yaml").write_text("ngrams: {a: {}, b: {}}"),
            "sample c",
            "known: a, b",
        ),
        (lambda: Path("params.yaml").write_text("ngrams: {a: {}}"), "sample a", "lmlab repro a"),
        (lambda: cut("net/model.safetensors"), "sample net", "model.safetensors is damaged"),
        (lambda: cut("net/config.json"), "sample net", "config.json is damaged"),
        (Path("net/tokenizer.json").unlink, "sample net", "tokenizer.json"),
        (Path("net/model.safetensors").unlink, "sample net", "model.safetensors"),
        (lambda: replace("net/config.json", '"format": 3', '"format": 4'), "sample net", "upgrade"),
        (
            lambda: replace("net/config.json", '"width": 16', '"width": 8'),
            "sample net",
            "do not make",
        ),
        (lambda: replace("net/config.json", '"network"', '"tree"'), "sample net", "config.kind"),
        (lambda: replace("net/config.json", '"char"', '"morse"'), "sample net", "kind is morse"),
        (None, "sample net --top-p 1.5", "top_p"),
        (None, "sample net --temperature nan", "temperature"),
        (None, "sample net --max-tokens -1", "max_tokens"),
        (None, "sample net --seed -1", "seed"),
        (None, "sample net --top-k x", "--top-k"),
        (None, "sample net --beams 2 --top-k 3", "beams excludes"),
        (None, "sample net --prompt abé", "'é'"),
        (None, "sample net --extend none:2", "no embedding past 24"),
        (
            lambda: tiny.saved_network(tiny.NETS["alibi"]).write(Path("net")),
            "sample net --extend yarn:2",
            "needs net.positions: rope",
        ),
        (lambda: zero("net/model.safetensors"), "score net text --json", "is damaged"),
        (lambda: zero("kn/model.safetensors"), "sample kn", "is damaged"),
        (lambda: replace("net/config.json", "weights_sha", "x"), "sample net", "is damaged"),
        (lambda: configure(context=10**9), "sample net", "context"),
        (lambda: configure(layers=10**6), "sample net", "layers"),
        (lambda: configure(layers=1000, width=512), "sample net", "far more than"),
        (lambda: replace("kn/config.json", '"primer": ', '"primer": 9'), "sample kn", "primer"),
        (lambda: Path("net/config.json").write_text("[" * 10**5), "sample net", "is damaged"),
        (lambda: Path("params.yaml").write_text(ALIASES), "sample net", "past the limit"),
        (lambda: Path("params.yaml").write_text("a: &a [*a]"), "status", "past the limit"),
        (lambda: Path("params.yaml").write_text("[" * 10**5), "repro", "past the limit"),
        (lambda: Path("params.yaml").write_text("models: [2024]"), "sample 2024", "2024 in quotes"),
        (None, "status", "top folder of a lab"),
        (None, "upgrade", "is not a lab"),
        (None, "size --layers 2 --width 1000000000000 --context 8 --vocab 8", "width"),
        (None, "size --layers 1000000 --width 8 --context 8 --vocab 8", "layers"),
        (None, "size --layers 2 --width 8 --context 8 --vocab 100000000000000000000", "vocab"),
        (None, "size --budget 1e308 --tokens-per-parameter 1", "budget"),
        (None, "score net ghost.txt", "ghost.txt"),
        (lambda: Path("text").write_text(""), "score net text", "empty"),
        (None, "score net text --html text", "different files"),
        (None, "pairs kn text", "sentence_good"),
        (None, "compare net kn", "--text"),
        (None, "size --layers 2", "width is missing"),
        (None, "size --budget 0", "budget"),
        (None, "check", "run `lmlab repro`"),
        (None, "init net", "already exists"),
        (None, "init new --text text", "the minimum is 5,000"),
        (None, "init new --text ghost", "ghost does not exist"),
    ],
)
def test_bad_input_gives_one_line(lmlab, damage, command, message):
    if damage:
        damage()
    before = sorted(Path().rglob("*"))
    status, out, err = lmlab(command)
    assert status and not out and message in err and len(err.splitlines()) == 1
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("flag", ["--html", "--tokens"])
def test_a_score_replaces_only_what_a_score_wrote(lmlab, flag):
    pq.write_table(pa.table({"token": [1]}), "table")
    Path("page").write_text("<!doctype html>\n<p>Mine")
    Path("chapter").write_text("Once")
    for name in ("table", "page", "chapter"):
        mine = Path(name).read_bytes()
        assert "not what an earlier score wrote" in lmlab(f"score kn {flag} {name} text")[2]
        assert Path(name).read_bytes() == mine
    assert lmlab(f"score kn text {flag} out")[0] == 0
    first = Path("out").read_bytes()
    assert lmlab(f"score net text {flag} out")[0] == 0 and Path("out").read_bytes() != first


def test_a_lack_of_memory_is_one_line():
    with pytest.raises(SystemExit, match="out of memory"), plain_errors():
        torch.empty(1 << 56)


def test_a_closed_pipe_ends_quietly(lmlab):
    command = [*LMLAB, "sample", "kn", "--max-tokens", "100000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert len(process.stdout.read(5)) == 5
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("command", ["--help", "check", "sample kn", "score kn text"])
def test_torch_is_imported_only_for_networks(lmlab, command):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = subprocess.run(
        [*LMLAB, *command.split()], env=env, capture_output=True, text=True
    ).stderr
    assert "lmlab.api" in imports and "torch" not in imports
