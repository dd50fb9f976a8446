"""`lmlab try` and ideas in params, in a real lab."""

import csv
import json
import shutil
import signal
import time

import labs
import mistakes
import psutil
import pytest
import tiny

pytestmark = pytest.mark.xdist_group("ideas")
IDEAS = {
    "slow": "from rates import SHARE\ndef schedule(p):\n    print('hello')\n    return SHARE",
    "rates": "SHARE = 0.02",
    "leaky": mistakes.INVALID["padded convolution"][0],
    "crash": "def edit(net):\n    return 1 / 0",
    "hang": "import time\ndef edit(net):\n    time.sleep(1000)",
    "greedy": "import torch\ndef edit(net):\n    [torch.empty(1 << 30) for _ in range(10**6)]",
    "killer": "import os\ndef edit(net):\n    os.abort()",
    "typo": "def edit(net)",
    "nothing": "def edit(net): pass",
}


def tried(lab, arguments, **env):
    labs.run(lab, f"lmlab try {arguments} --json > out.jsonl", **env)
    rows = map(json.loads, (lab / "out.jsonl").read_text().splitlines())
    return {row["name"]: row for row in rows}


def steady(row):
    return {k: v for k, v in row.items() if k not in ("seconds", "runs", "tried", "confirmations")}


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    lab = labs.create(tmp_path_factory.mktemp("labs") / "my lab", ["kn6"], recipes=labs.STUDY)
    (lab / "ideas").mkdir()
    for name, code in IDEAS.items():
        (lab / f"ideas/{name}.py").write_text(code)
    return lab, tried(lab, "ideas/*.py --timeout 4")


@pytest.fixture
def lab(night, tmp_path):
    return shutil.copytree(night[0], tmp_path / "copy", symlinks=True)


def test_a_night_goes_on_past_every_failure(night):
    lab, rows = night
    assert {name: row["verdict"] for name, row in rows.items()} == {
        **dict.fromkeys(["crash", "greedy", "hang", "killer", "typo"], "failed"),
        **{"leaky": "invalid", "nothing": "equivalent", "slow": "worse"},
    }
    for name, line in {"crash": 2, "greedy": 3, "hang": 3, "killer": 3, "typo": 1}.items():
        assert f"ideas/{name}.py, line {line}" in rows[name]["reason"]
    assert "memory" in rows["greedy"]["reason"] and rows["leaky"]["difference"] is None
    slow = rows["slow"]
    assert 0 < slow["low"] < slow["difference"] < slow["high"] and slow["seeds"] == 4
    assert (lab / slow["figure"]).read_bytes().startswith(b"\x89PNG")
    table = list(csv.DictReader((lab / "reports/tried.csv").read_text().splitlines()))
    assert [(r["name"], r["verdict"]) for r in table] == [
        (n, r["verdict"]) for n, r in rows.items()
    ]


def test_only_what_is_new_is_trained_and_the_cache_changes_nothing(night, lab):
    shutil.copy(lab / "ideas/slow.py", lab / "ideas/renamed.py")
    (lab / "other.py").write_text("def schedule(progress): return 0.01")
    rows = tried(lab, "ideas/slow.py ideas/renamed.py other.py")
    assert [row["runs"] for row in rows.values()] == [0, 0, 4]
    afresh = tried(lab, "ideas/slow.py -j 1", LMLAB_CACHE_GB="0")["slow"]
    assert afresh["runs"] == 8 and steady(afresh) == steady(night[1]["slow"])


def test_a_confirmation_has_other_seeds_and_other_text(night, lab):
    first = night[1]["slow"]
    row = tried(lab, "ideas/slow.py --confirm")["slow"]
    assert (row["runs"], row["tried"], row["confirmations"], row["verdict"]) == (8, 1, 0, "worse")
    assert abs(row["losses"][0][0] - first["losses"][0][0]) > 1e-3
    assert "Earlier uses of that half: 1" in labs.run(lab, "lmlab try ideas/slow.py --confirm")


def test_budgets_and_other_baselines(lab):
    row = tried(lab, "ideas/nothing.py --against slow --scale 1,2 --max-seeds 2")["nothing"]
    assert [each["scale"] for each in row["budgets"]] == [1, 2] and row["against"] == "slow"
    assert row["flops"][0] == 2 * row["budgets"][0]["flops"][0] and row["difference"] < 0
    assert row["multiplier"] is None or row["multiplier"] > 1
    output = labs.run(lab, "lmlab try ideas/nothing.py --against kn6")
    assert "nothing is worse than kn6" in output
    assert "no model of this lab" in labs.run(
        lab, "lmlab try ideas/slow.py --against x", fails=True
    )


def test_an_interrupt_ends_the_workers_and_loses_only_their_runs(lab):
    (lab / "late.py").write_text(
        "import time, torch\nfrom pathlib import Path\n"
        "def train(tokens, vocab_size, context, seed):\n"
        "    while seed == 3 and not Path('.go').exists():\n"
        "        Path('.waiting').touch(), time.sleep(0.05)\n"
        "    return torch.nn.Embedding(vocab_size, vocab_size)"
    )
    process = labs.start(lab, "exec lmlab try late.py -j 1")
    while not (lab / ".waiting").exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[0] and process.returncode == 130
    _, alive = psutil.wait_procs(children, timeout=5)
    assert children and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    (lab / ".go").touch()
    assert tried(lab, "late.py")["late"]["runs"] == 1


def test_an_idea_in_params_is_a_side_like_any_other(lab):
    def side(**own):
        return {"recipe": "study", "tokenizer": "char"} | own

    shutil.copy(tiny.ROOT / "examples/conv.py", lab / "ideas")
    loop = (tiny.ROOT / "examples/loop.py").read_text().replace("def model(", "def unused(")
    (lab / "ideas/loop.py").write_text(loop)
    networks = {name: side(idea=f"ideas/{name}.py") for name in ("leaky", "slow", "conv")}
    networks["loop"] = side(idea="ideas/loop.py", settings={"steps": 5})
    networks |= {"plain": side(), "wild": side(train={"optimizer": {"rate": 1e30}})}
    labs.set_params(
        lab,
        networks=networks,
        comparisons={
            "all": ["plain", "wild", "leaky", "slow", "conv", "loop"],
            "worth": {"sides": ["plain", "slow"], "margin": 0.02, "scale": [1, 2]},
        },
    )
    labs.run(lab, "lmlab repro && lmlab status")
    results = json.loads((lab / "reports/results.json").read_text())
    against, report = results["comparisons"]["all"]["against"], labs.report(lab)
    assert [against[name]["verdict"] for name in ("wild", "leaky")] == ["failed", "invalid"]
    assert against["slow"]["difference"] > 0 and against["loop"]["flops"][1] > 0
    assert "leaky" not in results["models"] | json.loads((lab / "reports/metrics.json").read_text())
    assert (
        "changed when token 1 did" in report and "at 2 times the steps, `slow` is worse" in report
    )
    assert results["comparisons"]["worth"]["against"]["slow"]["seeds"] == 4
    assert labs.run(lab, "lmlab sample conv --prompt The --max-tokens 20").startswith("The")
    assert "reads the future" in labs.run(lab, "lmlab sample leaky", fails=True)

    labs.run(lab, "git add --all && git commit -qm Results")
    (lab / "ideas/rates.py").write_text("SHARE = 0.03")
    assert "train@slow" in labs.stale(lab) and "train@conv" not in labs.stale(lab)
    ran = labs.ran(labs.run(lab, "dvc repro score@slow score@conv"))
    assert ran == {"entries", "train@slow", "score@slow"}
    assert "different code, in `ideas/rates.py`" in labs.run(lab, "lmlab compare slow@HEAD slow")
