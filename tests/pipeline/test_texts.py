"""Labs on texts as people have them."""

import gzip
import json
import os
from pathlib import Path

import labs
import pytest
import tiny
from corpora import packed, prose, splits, stories, write
from ruamel.yaml import YAML

from lmlab import api
from lmlab.core.files import read_json, sha256_of
from lmlab.core.params import Params, parse, read_yaml
from lmlab.corpus.split import SplitConfig
from lmlab.lab.validation import validate
from lmlab.tokenizers.registry import AnyTokenizer

KN = {"smoothing": "kneser-ney"}
PARTS = {"train": stories(200), "valid": stories(230)[200:], "test": stories(260)[230:]}


def table(documents):
    rows = (json.dumps({"body": text, "source": "web"}) + "\n" for text in documents)
    return gzip.compress("".join(rows).encode())


def test_a_lab_with_given_splits_a_further_text_and_word_models(monkeypatch, capsys):
    write({f"{name}-0001.jsonl.gz": table(documents) for name, documents in PARTS.items()})
    write({"cover.png": b"\x89PNG", "../news.txt": prose(300, 999) + "Ω"})
    api.init("lab", ["in"], field="body", others={"news": "news.txt"})
    assert "Left out 1 (not text): in/cover.png" in capsys.readouterr().out
    lab = Path("lab").resolve()
    params = {key: read_yaml(lab / "params.yaml")[key] for key in ("corpus", "split", "runtime")}
    params["tokenizers"] = {"char": {"kind": "char"}, "word": {"kind": "word", "min_count": 2}}
    params["ngrams"] = {
        "kn3": KN | {"tokenizer": "char", "order": 3},
        "words1": KN | {"tokenizer": "word", "order": 1},
        "words2": KN | {"tokenizer": "word", "order": 2},
    }
    params["models"] = list(params["ngrams"])
    params["comparisons"] = {"mixed": ["kn3", "words1"], "words": ["words1", "words2"]}
    labs.write_params(lab, params)
    (lab / "claims.yaml").write_text("claims: []")
    labs.run(lab, "lmlab repro -j 1")
    monkeypatch.chdir(lab)

    for name in ("valid", "test"):
        assert Path(f"data/splits/{name}.txt").read_text("utf-8").split("\0") == PARTS[name]
    metrics, model = read_json(Path("reports/metrics.json")), api.load("kn3")
    assert set(metrics["words1"]) == {"word_perplexity", "word_perplexity_test"}
    valid = model.score("data/splits/valid.txt", stream=True)
    assert valid.bpc == pytest.approx(metrics["kn3"]["bpc"])
    tested = model.score("../in/test-0001.jsonl.gz", stream=True)
    assert tested.bpc == pytest.approx(metrics["kn3"]["bpc_test"])
    assert tested.word_perplexity == pytest.approx(metrics["kn3"]["word_perplexity_test"])
    report = Path("reports/README.md").read_text("utf-8")
    assert f"| {tested.bpc:.3f} | {model.score('../news.txt').bpc:.3f} |" in report

    comparisons = read_json(Path("reports/results.json"))["comparisons"]
    assert comparisons["mixed"]["means"].keys() == {"kn3"} and "`words1` maps" in report
    assert comparisons["mixed"]["means"]["kn3"]["loss"] == pytest.approx(tested.bpc, abs=1e-3)
    per_word = 2 ** comparisons["words"]["means"]["words2"]["loss"]
    assert per_word == pytest.approx(metrics["words2"]["word_perplexity_test"], rel=1e-2)
    for text in (None, "../in/test-0001.jsonl.gz"):
        assert 2 ** api.compare("words1", "words2", text)["bpw"][1] == pytest.approx(per_word)
        with pytest.raises(api.LabError, match="`words1` maps"):
            api.compare("kn3", "words1", text)

    Path("sample.txt").write_text(sample := model.sample("", 3000, temperature=1), "utf-8")
    assert "<|endoftext|>" in sample
    assert model.score("sample.txt", stream=True).tokens in range(2990, 3001)


def test_a_study_in_bits_per_character_is_refused_for_words():
    api.init("lab", profile="ptb")
    labs.set_params(Path("lab"), studies={"orders": {"word": {}}})
    with pytest.raises(api.LabError, match=r"orders\.word measures bits per character"):
        validate(Params(Path("lab/params.yaml")))


def test_init_takes_splits_from_anywhere_and_keeps_them_out_of_training(monkeypatch):
    parts = {name: "<|endoftext|>".join(documents) for name, documents in PARTS.items()}
    write({"a.md": parts["train"], "b.md": parts["valid"], "../c": parts["test"], "d.txt": "no"})
    write({"more.md": "one more"}, ".")
    api.init("lab", ["in", "more.md"], valid="in/b.md", test=Path("c"), include=["more*", "?.md"])
    monkeypatch.chdir("lab")
    corpus = read_yaml(Path("params.yaml"))["corpus"]
    found = splits(corpus.pop("path"), corpus)
    assert sorted(found["train"].split("\0")) == sorted([*PARTS["train"], "one more"])
    assert [found[name].split("\0") for name in ("valid", "test")] == [*PARTS.values()][1:]


def test_init_reads_a_link_by_its_own_suffix(monkeypatch):
    write({"3fa9": table(PARTS["train"])}, "blobs")
    Path("rows.jsonl.gz").symlink_to("blobs/3fa9")
    api.init("lab", ["rows.jsonl.gz"], field="body")
    monkeypatch.chdir("lab")
    assert packed("text", field="body").text.split("\0") == PARTS["train"]


def test_an_experiment_does_not_run_without_a_new_file_nor_does_a_run_delete_one(tmp_path):
    lab = labs.create(tmp_path / "lab", ["kn6"])
    labs.run(lab, "git commit -qam Params")
    write({"new.txt": prose(500)}, lab / "text")
    assert "without text/new.txt" in labs.run(lab, "dvc exp run --temp corpus", fails=True)
    write({"corpus.txt": prose(2000)}, lab / "data/raw")
    labs.set_params(lab, corpus={"path": "data/raw/corpus.txt"})
    for command in ("dvc repro corpus", "lmlab repro corpus"):
        labs.run(lab, command, fails=True)
        assert (lab / "data/raw/corpus.txt").read_text("utf-8") == prose(2000)


def test_a_pipe_among_the_texts_is_refused_before_dvc_waits_on_it():
    api.init("lab", profile="minimal")
    os.mkfifo("lab/text/queue")
    for command in ("lmlab repro", "lmlab status", "dvc repro"):
        assert "text/queue is a pipe" in labs.run("lab", f"timeout 60 {command}", fails=True)


def manual(heading):
    return YAML(typ="safe").load(dict(tiny.examples("own-text.md", f"### {heading}"))["yaml"])


def test_the_manuals_params_for_wikitext():
    params = manual("WikiText-2")
    parts = {name: f" \n = {name} = \n \n " + " <unk> \n ".join(d) for name, d in PARTS.items()}
    write({f"wiki.{name}.tokens": text + " \n" for name, text in parts.items()}, "text")
    found = splits("text", params["corpus"])
    assert [found[name] for name in parts] == [text + " \n" for text in parts.values()]
    config = parse(AnyTokenizer, params["tokenizers"]["word"], "")
    assert set(config.build(Path("splits/train.txt")).words) == {*parts["train"].split(), "\n"}


def test_the_manuals_params_for_text8():
    params, text = manual("text8"), " ".join(prose(30_000).split())[:100_000]
    write({"text8": text}, "text")
    assert SplitConfig(**params["split"]).sizes(10**8, set()) == (5_000_000, 5_000_000)
    found = splits("text", params["corpus"], **params["split"])
    assert [found[name] for name in PARTS] == [text[:90_000], text[90_000:95_000], text[95_000:]]


def test_the_treebanks_profile_reads_three_pinned_texts(monkeypatch):
    api.init("lab", profile="ptb")
    monkeypatch.chdir("lab")
    validate(Params())
    corpus = read_yaml(Path("params.yaml"))["corpus"]
    for name, pinned in {"train": corpus, "valid": corpus["valid"], "test": corpus["test"]}.items():
        assert pinned["url"].endswith(f"/ptb.{name}.txt")
        write({f"ptb.{name}.txt": "\n".join(PARTS[name])}, "mirror")
        pinned["sha256"] = sha256_of(Path(f"mirror/ptb.{name}.txt"))
    monkeypatch.setenv("LMLAB_MIRROR", "mirror")
    found = splits(corpus.pop("path"), corpus)
    assert [found[name] for name in PARTS] == ["\n".join(each) for each in PARTS.values()]
