import copy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim import swa_utils

from lmlab.core.errors import LabError
from lmlab.nets.building import new_network
from lmlab.scoring.windows import window_bits
from lmlab.tokenizers.tokens import TrainingTokens
from lmlab.training.batches import Batches, spread_windows
from lmlab.training.callbacks.observers import Checkpoint
from lmlab.training.callbacks.safeguards import Spikes
from lmlab.training.callbacks.weights import Averaging
from lmlab.training.loop import Batch, Callback, Loop
from lmlab.training.optimizers import MuonAdamW
from lmlab.training.run import Run
from lmlab.training.schedules import ScheduleConfig, Scheduler
from lmlab.training.settings import Plan

DATA = tiny.dataset(tiny.TEXT[:9000], valid=tiny.TEXT[9000:10_000])
STATEFUL = {"dropout": 0.2, "moe": {"experts": 4, "bias_step": 0.01}}


def plan_of(config):
    return Plan(DATA, config.train, config.net)


def weights(fitted):
    return b"".join(array.tobytes() for array in fitted.model.arrays.values())


@pytest.mark.parametrize("tokens_at_once", [4096, 72])  # whole, and in parts of 3 windows and 1
def test_steps_equal_torchs_adamw_on_one_cycle(monkeypatch, tokens_at_once):
    monkeypatch.setattr("lmlab.training.train.TOKENS_AT_ONCE", tokens_at_once)
    optimizer = {"rate": 0.01, "weight_decay": 0.1, "betas": [0.9, 0.95]}
    schedule = {"kind": "one-cycle", "warmup": 0.25}
    config = tiny.config(
        {"bias": False}, optimizer=optimizer, schedule=schedule, clip=0.3, z_loss=0.01
    )
    theirs, batches = new_network(config.net, DATA.tokenizer, 0, None, {}), plan_of(config).batches
    adamw = torch.optim.AdamW(theirs.parameters(), betas=(0.9, 0.95), weight_decay=0.1)
    cycle = torch.optim.lr_scheduler.OneCycleLR(adamw, 0.01, total_steps=20, pct_start=0.25)
    for batch in (torch.from_numpy(batches[number]) for number in range(20)):
        logits = theirs(batch[:, :-1]).logits.flatten(0, 2)
        loss = torch.nn.functional.cross_entropy(logits, batch[:, 1:].flatten())
        (loss + 0.01 * logits.logsumexp(1).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.3)
        adamw.step()
        adamw.zero_grad()
        cycle.step()
    ours = {k: torch.from_numpy(a) for k, a in tiny.trained(DATA, config).model.arrays.items()}
    torch.testing.assert_close(ours, dict(theirs.state_dict()), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("net", "min_steps", "steps"),
    [("rope", 0, 4), ("rope", 5, 8), ("rope", 20, 32), ("rope", 999, 64), ("learned", 999, 16)],
)
def test_a_short_budget_is_spent_in_smaller_batches(net, min_steps, steps):
    shape = {"positions": net, "mixers": ["sliding"], "context": 512}
    config = tiny.config(shape, steps=None, passes=2, min_steps=min_steps)
    fitted = tiny.trained(tiny.dataset(tiny.random_text(4095), tiny.LETTERS), config)
    assert fitted.log["steps"] == steps and fitted.model.config["size"]["tokens"] == 8192


@pytest.mark.parametrize(
    ("decay", "taper", "min_steps", "applied"),
    [
        (0.01, 0.5, 0, 0.15625),  # a million is 15.625 squared times the text
        (0.01, 0.5, 10, 0.15625 / 4),  # in batches of a quarter the size
        (0.01, 2, 0, 1.5),
        (3, 2, 0, 3),
    ],
)
def test_a_short_text_gets_more_weight_decay(decay, taper, min_steps, applied):
    data = tiny.dataset(tiny.random_text(4095), tiny.LETTERS)

    def trained(decay, **train):
        optimizer = {"rate": 0.02, "weight_decay": decay}
        config = tiny.config({"context": 512}, steps=None, passes=2, optimizer=optimizer, **train)
        return tiny.trained(data, config)

    by_hand = trained(applied, batch=1 if min_steps else 4)
    tapered = trained(decay, decay_taper=taper, min_steps=min_steps)
    assert weights(tapered) == weights(by_hand)
    used = {"batch": 1 if min_steps else 4, "length": 512, "weight_decay": applied, "threads": 1}
    assert tapered.model.config["effective"] == used | {"steps": 16 if min_steps else 4}


def test_a_long_text_keeps_its_weight_decay():
    config = tiny.config(decay_taper=1, optimizer={"weight_decay": 0.1})
    assert config.train.tapered(10**8).optimizer.weight_decay == 0.1


CAPITALS = tiny.dataset("ab\n" * 300, valid="Ab\nZb\n" * 9)  # neither occurs in training


def spelled(spelling, tie=False):
    settings = {"steps": 40, "evaluations": 1, "snapshots": [0.999], "optimizer": {"rate": 0.02}}
    return tiny.trained(CAPITALS, tiny.config({"tie": tie}, spelling=spelling, **settings))


def test_a_token_that_never_occurs_learns_from_one_that_is_spelled_alike():
    def likeness(spelling, capital):
        rows = [CAPITALS.tokenizer.pieces.index(piece) for piece in (b"a", capital)]
        return np.corrcoef(spelled(spelling).model.arrays["tokens.weight"][rows])[0, 1]

    assert likeness(1, b"A") > 0.9 > max(likeness(1, b"Z"), likeness(0, b"A"))


@pytest.mark.parametrize("tie", [False, True])
def test_shared_spelling_is_folded_into_a_plain_network_with_the_same_loss(tie):
    fitted = spelled(1, tie)
    assert fitted.model.config["size"] == spelled(0, tie).model.config["size"]
    np.testing.assert_equal(fitted.snapshots[40].arrays, fitted.model.arrays)
    bits = window_bits(tiny.model(fitted.model), spread_windows(CAPITALS.valid, 24, 1000)).mean()
    assert bits == pytest.approx(fitted.log["curve"][-1]["valid_bits"], abs=1e-4)


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_against_torchs(shape):
    torch.manual_seed(0)
    ours = [torch.randn(shape) for _ in range(2)]
    theirs = [matrix.clone() for matrix in ours]
    muon = MuonAdamW([{"params": ours, "lr": 0.1, "momentum": 0.9}], 0.3, torch.float32)
    oracle = torch.optim.Muon(theirs, 0.1, 0.3, 0.9)
    for _ in range(5):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = b.grad = torch.randn(shape)
        muon.step()
        oracle.step()
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)  # torch's rounds to bf16


@pytest.mark.parametrize(
    ("kind", "rates"),
    [
        ("constant", [0.5, 1, 1, 1, 1, 1, 1, 1]),
        ("cosine", [0.5, 1, 1, 0.933, 0.75, 0.5, 0.25, 0.067]),
        ("wsd", [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]),
    ],
)
def test_schedules(kind, rates):
    schedule = ScheduleConfig(kind=kind, warmup=0.25, decay=0.5)
    assert [schedule.at(n, 8)[0] for n in range(8)] == pytest.approx(rates, abs=1e-3)


@given(st.integers(2, 300), st.integers(1, 40), st.booleans())
def test_windows_are_whole_and_a_pass_repeats_nothing(length, context, shuffled):
    source = Batches(TrainingTokens(np.arange(length), 0), 1, context, shuffled, seed=0)
    for first in (0, source.per_epoch):
        windows = np.concatenate([source[first + n] for n in range(source.per_epoch)])
        assert (np.diff(windows) % length == 1).all() and windows.shape[1] == min(
            context + 1, length
        )
        if shuffled:
            assert len(np.unique(windows[:, 1:])) == windows[:, 1:].size > length - context - 1


def test_budgets():
    assert tiny.config(steps=None, passes=2).train.step_count(1000, 10) == 50
    assert tiny.config(steps=30, passes=2).train.step_count(1000, 10) == 30
    assert tiny.config(steps=None, passes=1, taper=0.5).train.step_count(10_000, 10) == 2500


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", ["rope", "moe", "fast", "mla", "hybrid", "lstm"])
def test_networks_learn_and_do_so_repeatably(name, precision):
    config = tiny.config(tiny.NETS[name], steps=30, optimizer={"kind": "muon", "rate": 0.02})
    runtime = tiny.RUNTIME.model_copy(update={"precision": precision})
    first, second = (tiny.trained(DATA, config, runtime=runtime) for _ in "ab")
    assert first.log["last_bits"] * np.log(2) < first.log["first_loss"] - 1
    assert weights(first) == weights(second)


def test_watching_a_run_does_not_change_it():
    watched = tiny.config(STATEFUL, steps=60, evaluations=7, snapshots=[0.37])
    plain = tiny.config(STATEFUL, steps=60)
    assert weights(tiny.trained(DATA, watched)) == weights(tiny.trained(DATA, plain))


def test_the_curve_is_shown_as_it_grows():
    seen, watch = [], Callback()
    watch.after_interval = lambda loop: seen.append(len(loop.curve))
    fitted = tiny.trained(DATA, tiny.config(steps=40), watch)
    assert seen == list(range(1, 21)) and len(fitted.log["curve"]) == 20


def test_the_averaged_weights_against_torchs_moving_average():
    every_step = [n / 20 for n in range(1, 20)]
    plain = tiny.trained(DATA, tiny.config(snapshots=every_step))
    net = new_network(tiny.config().net, DATA.tokenizer, 0, None, {})
    oracle = swa_utils.AveragedModel(net, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(1 - 1 / 5))
    oracle.update_parameters(net)
    for stored in [*plain.snapshots.values(), plain.model]:
        net.load_state_dict({name: torch.from_numpy(a) for name, a in stored.arrays.items()})
        oracle.update_parameters(net)
    averaged = tiny.trained(DATA, tiny.config(average=0.25)).model.arrays
    for name, expected in oracle.module.state_dict().items():
        np.testing.assert_allclose(averaged[name], expected, atol=1e-6)


def test_a_schedule_ends_on_its_floor():
    for kind in ("cosine", "wsd"):
        schedule = ScheduleConfig(kind=kind, floor=0.3)
        assert (schedule.at(0, 1000)[0], schedule.at(999, 1000)[0]) == pytest.approx((1, 0.3), 0.01)


def test_max_tokens_trains_on_the_end_of_the_text_alone():
    other_start = tiny.dataset(tiny.TEXT[4000:9000], DATA.tokenizer)
    config = tiny.config(max_tokens=3000)
    assert weights(tiny.trained(DATA, config)) == weights(tiny.trained(other_start, config))


def interrupt_at(monkeypatch, number):
    asked, real = [], Batches.__getitem__

    def spy(self, n):
        asked.append(n)
        if n == number:
            raise KeyboardInterrupt
        return real(self, n)

    monkeypatch.setattr(Batches, "__getitem__", spy)
    return asked


@pytest.fixture
def interrupted(monkeypatch):
    """A run stopped after 10 of its 20 steps."""
    monkeypatch.setenv("LMLAB_CHECKPOINT_SECONDS", "0")
    train = {"optimizer": {"kind": "muon"}, "evaluations": 4, "snapshots": [0.2], "average": 0.2}
    config = tiny.config(STATEFUL | {"counts": {}}, **train)
    checkpoint = Checkpoint(Path("checkpoint"), "test")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 10)
        tiny.trained(DATA, config, checkpoint)
    return config, checkpoint


def test_ten_and_ten_steps_equal_twenty(interrupted, monkeypatch):
    config, checkpoint = interrupted
    unbroken = tiny.trained(DATA, config)
    interrupt_at(monkeypatch, 5)  # which a resumed run does not come back to
    resumed = tiny.trained(DATA, config, checkpoint)
    assert weights(resumed) == weights(unbroken) and resumed.log == unbroken.log
    np.testing.assert_equal(resumed.snapshots[4].arrays, unbroken.snapshots[4].arrays)


def test_torn_and_foreign_checkpoints_are_passed_over(interrupted):
    config, checkpoint = interrupted
    other_text = tiny.dataset(tiny.TEXT[1:9000], DATA.tokenizer, tiny.TEXT[9000:10_000])
    assert checkpoint.read()["loop"]["step"] == 10
    own = Run(config, DATA, tiny.RUNTIME)
    others = [own.with_train(seed=1), replace(own, data=other_text), own.with_train(threads=2)]
    others += [replace(own, parent=tiny.saved_network(seed=seed)) for seed in range(2)]
    assert len({each.digest() for each in [own, copy.deepcopy(own), *others]}) == 1 + len(others)
    whole = checkpoint.path.read_bytes()
    for torn in (b"", whole[:-9], whole[:-900] + b"\1" * 900):
        checkpoint.path.write_bytes(torn)
        assert checkpoint.read() is None


def wreck(monkeypatch, calls, factor):
    """Blow up the weights after these steps, as a bad batch would."""
    count, real = iter(range(1000)), Loop.update

    def call(self, *arguments):
        result = real(self, *arguments)
        if next(count) in calls:
            self.model.head.output.weight.data *= factor
        return result

    monkeypatch.setattr(Loop, "update", call)


@pytest.mark.parametrize("factor", [300, np.nan])
@pytest.mark.parametrize("call", [21, 23, 24])
def test_a_spike_is_rolled_back_and_its_batches_skipped(monkeypatch, factor, call):
    config = tiny.config(steps=100, rollbacks=2, optimizer={"rate": 0.01})
    calm = tiny.trained(DATA, config).log
    wreck(monkeypatch, [call], factor)
    asked = interrupt_at(monkeypatch, None)
    record = tiny.trained(DATA, config).log
    assert not calm["spikes"]
    assert [(s["step"], s["rolled_back"]) for s in record["spikes"]] == [(call + 2, True)]
    assert record["last_bits"] == pytest.approx(calm["last_bits"], abs=0.4)
    assert asked == list(range(max(asked) + 1)) and max(asked) >= 104
    assert [point["step"] for point in record["curve"]] == list(range(5, 101, 5))


def test_rollbacks_are_bounded_and_nan_is_an_error(monkeypatch):
    wreck(monkeypatch, range(21, 1000), np.nan)
    with pytest.raises(LabError, match="loss is not finite by step"):
        tiny.trained(DATA, tiny.config(steps=100, rollbacks=2))


def test_a_first_loss_far_from_uniform_is_refused():
    with pytest.raises(LabError, match="far from ln"):
        tiny.trained(DATA, tiny.config({"tie": True, "embedding_std": 1.0}))


def test_early_stopping_keeps_the_best_step_and_never_looks_at_validation_text():
    text = tiny.random_text(600)
    train = {"steps": 400, "evaluations": 40, "hold_out": 0.2, "optimizer": {"rate": 0.02}}
    stopped, other = (
        tiny.trained(tiny.dataset(text, tiny.LETTERS, valid), tiny.config(patience=3, **train))
        for valid in (text, "abc" * 50)
    )
    kept = stopped.log["kept_step"]
    assert stopped.log["steps"] == kept + 30 < 400 and weights(stopped) == weights(other)
    whole = tiny.trained(
        tiny.dataset(text, tiny.LETTERS), tiny.config(snapshots=[kept / 400], **train)
    )
    np.testing.assert_equal(stopped.model.arrays, whole.snapshots[kept].arrays)


def bigram_loop(optimizer, *callbacks, batches=None):
    """A module that knows nothing of lmlab."""
    torch.manual_seed(0)
    size, windows = len(DATA.tokenizer.pieces), plan_of(tiny.config()).batches
    model = torch.nn.Sequential(torch.nn.Embedding(size, 8), torch.nn.Linear(8, size))
    batches = batches or (lambda number: Batch(torch.from_numpy(windows[number])))
    return Loop(model, optimizer(model.parameters()), batches, [*range(5, 41, 5)], callbacks)


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.RMSprop, torch.optim.Adam])
def test_the_loop_is_the_plain_one_for_any_module_and_optimizer(optimizer):
    schedule = ScheduleConfig(kind="cosine", warmup=0.1)
    ours, theirs = bigram_loop(optimizer, Scheduler(schedule)), bigram_loop(optimizer)
    ours.run()
    rates = torch.optim.lr_scheduler.LambdaLR(theirs.optimizer, lambda n: schedule.at(n, 40)[0])
    for tokens, _ in map(theirs.batches, range(40)):
        logits = theirs.model(tokens[:, :-1]).flatten(0, 1)
        torch.nn.functional.cross_entropy(logits, tokens[:, 1:].flatten()).backward()
        theirs.optimizer.step()
        theirs.optimizer.zero_grad()
        rates.step()
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict())


def test_any_module_and_optimizer_resume_with_their_callbacks(monkeypatch):
    monkeypatch.setenv("LMLAB_CHECKPOINT_SECONDS", "0")

    def finished(*observers):
        loop = bigram_loop(torch.optim.Adam, Spikes(1.5, 1), Averaging(10), *observers)
        loop.run()
        return loop.model.state_dict()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 22)
        finished(Checkpoint(Path("checkpoint"), ""))
    unbroken = finished()
    interrupt_at(monkeypatch, 19)
    torch.testing.assert_close(
        finished(Checkpoint(Path("checkpoint"), "")), unbroken, atol=0, rtol=0
    )


@pytest.mark.parametrize("hard", [[22], [24], [25], [24, 26], [24, 25]])
def test_one_hard_window_is_no_spike(hard):
    def batches(number):
        tokens = torch.arange(25) if number in hard else torch.zeros(25, dtype=torch.long)
        return Batch(tokens[None])

    spikes = Spikes(1.5, rollbacks=0)
    loop = bigram_loop(lambda parameters: torch.optim.SGD(parameters, 0), spikes, batches=batches)
    loop.model[1].bias.data[0] = 20  # it is sure of token 0
    loop.run()
    assert [spike["step"] for spike in spikes.found] == ([25] if hard == [24, 25] else [])


def test_training_does_without_the_compiler():
    script = "import sys, tiny; tiny.trained(tiny.dataset('ab' * 99), tiny.config(rollbacks=1));"
    script += "assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tiny.ROOT / "tests", check=True)
