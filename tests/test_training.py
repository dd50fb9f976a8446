import copy

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim import swa_utils

from lmlab.core.errors import LabError
from lmlab.nets.network import Network
from lmlab.scoring.windows import window_bits
from lmlab.tokenizers.held_out import TrainingTokens
from lmlab.training import batches, step
from lmlab.training.batches import Batches, spread_windows
from lmlab.training.fitting import fit
from lmlab.training.optimizers import Muon
from lmlab.training.resume import Checkpoint
from lmlab.training.schedules import Schedule
from lmlab.training.step import Stepper

DATA = tiny.dataset(tiny.TEXT[:9000], valid=tiny.TEXT[9000:10_000])
STATEFUL = {"dropout": 0.2, "moe": {"experts": 4, "bias_step": 0.01}}


def weights(fitted):
    return b"".join(array.tobytes() for array in fitted.model.arrays.values())


@pytest.mark.parametrize("tokens_at_once", [4096, 72])  # whole, and in parts of 3 windows and 1
def test_steps_equal_torchs_adamw_on_one_cycle(monkeypatch, tokens_at_once):
    monkeypatch.setattr(step, "TOKENS_AT_ONCE", tokens_at_once)
    optimizer = {"rate": 0.01, "weight_decay": 0.1, "betas": [0.9, 0.95]}
    schedule = {"kind": "one-cycle", "warmup": 0.25}
    config = tiny.config(
        {"bias": False}, optimizer=optimizer, schedule=schedule, clip=0.3, z_loss=0.01
    )
    ours = Network(config.net, 8)
    theirs, stepper = copy.deepcopy(ours), Stepper(ours, config.train, torch.float32)
    adamw = torch.optim.AdamW(theirs.parameters(), betas=(0.9, 0.95), weight_decay=0.1)
    cycle = torch.optim.lr_scheduler.OneCycleLR(adamw, 0.01, total_steps=20, pct_start=0.25)
    for number, batch in enumerate(torch.randint(8, (20, 4, 25))):
        stepper(batch, *config.train.schedule.at(number, 20))
        logits = theirs(batch[:, :-1]).logits.reshape(-1, 8)
        loss = torch.nn.functional.cross_entropy(logits, batch[:, 1:].flatten())
        (loss + 0.01 * logits.logsumexp(1).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.3)
        adamw.step()
        adamw.zero_grad()
        cycle.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("net", "min_steps", "steps"),
    [("rope", 0, 4), ("rope", 5, 8), ("rope", 20, 32), ("rope", 999, 64), ("learned", 999, 16)],
)
def test_a_short_budget_is_spent_in_smaller_batches(net, min_steps, steps):
    shape = {"positions": net, "mixers": ["sliding"], "context": 512}
    config = tiny.config(shape, steps=None, passes=2, min_steps=min_steps)
    fitted = fit(tiny.dataset(tiny.random_text(4095), tiny.LETTERS), config, tiny.RUNTIME)
    assert fitted.record["steps"] == steps and fitted.model.config["size"]["tokens"] == 8192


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
        return weights(fit(data, config, tiny.RUNTIME))

    by_hand = trained(applied, batch=1 if min_steps else 4)
    assert trained(decay, decay_taper=taper, min_steps=min_steps) == by_hand


def test_a_long_text_keeps_its_weight_decay():
    config = tiny.config(decay_taper=1, optimizer={"weight_decay": 0.1})
    assert config.train.sized_for(10**8, config.net).optimizer.weight_decay == 0.1


CAPITALS = tiny.dataset("ab\n" * 300, valid="Ab\nZb\n" * 9)  # neither occurs in training


def spelled(spelling, tie=False):
    settings = {"steps": 40, "evaluations": 1, "snapshots": [0.999], "optimizer": {"rate": 0.02}}
    return fit(CAPITALS, tiny.config({"tie": tie}, spelling=spelling, **settings), tiny.RUNTIME)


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
    assert bits == pytest.approx(fitted.record["curve"][-1]["valid_bits"], abs=1e-4)


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_against_torchs(shape):
    torch.manual_seed(0)
    ours = [torch.randn(shape) for _ in range(2)]
    theirs = [matrix.clone() for matrix in ours]
    muon, oracle = Muon(ours, 0.1, 0.3, 0.9, torch.float32), torch.optim.Muon(theirs, 0.1, 0.3, 0.9)
    for _ in range(5):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = b.grad = torch.randn(shape)
        muon.step(torch.ones(()), None)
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
    schedule = Schedule(kind=kind, warmup=0.25, decay=0.5)
    assert [schedule.at(n, 8)[0] for n in range(8)] == pytest.approx(rates, abs=1e-3)


@given(st.integers(2, 300), st.integers(1, 40), st.booleans())
def test_windows_are_whole_and_a_pass_repeats_nothing(length, context, shuffled):
    source = Batches(TrainingTokens(np.arange(length), 0), 1, context, shuffled, seed=0)
    for first in (0, source.per_pass):
        windows = np.concatenate([source[first + n] for n in range(source.per_pass)])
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
    first, second = fit(DATA, config, runtime), fit(DATA, config, runtime)
    assert first.record["last_bits"] * np.log(2) < first.record["first_loss"] - 1
    assert weights(first) == weights(second)


def test_watching_a_run_does_not_change_it():
    watched = tiny.config(STATEFUL, steps=60, evaluations=7, snapshots=[0.37])
    plain = tiny.config(STATEFUL, steps=60)
    assert weights(fit(DATA, watched, tiny.RUNTIME)) == weights(fit(DATA, plain, tiny.RUNTIME))


def test_the_curve_is_shown_as_it_grows():
    seen = []
    fitted = fit(DATA, tiny.config(steps=40), tiny.RUNTIME, watch=lambda c: seen.append(len(c)))
    assert seen == list(range(1, 21)) and len(fitted.record["curve"]) == 20


def test_the_averaged_weights_against_torchs_moving_average():
    every_step = [n / 20 for n in range(1, 20)]
    plain = fit(DATA, tiny.config(snapshots=every_step), tiny.RUNTIME)
    torch.manual_seed(0)
    net = Network(tiny.config().net, len(DATA.tokenizer.pieces))
    oracle = swa_utils.AveragedModel(net, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(1 - 1 / 5))
    oracle.update_parameters(net)
    for stored in [*plain.snapshots.values(), plain.model]:
        net.load_state_dict({name: torch.from_numpy(a) for name, a in stored.arrays.items()})
        oracle.update_parameters(net)
    averaged = fit(DATA, tiny.config(average=0.25), tiny.RUNTIME).model.arrays
    for name, expected in oracle.module.state_dict().items():
        np.testing.assert_allclose(averaged[name], expected, atol=1e-6)


def test_a_schedule_ends_on_its_floor():
    for kind in ("cosine", "wsd"):
        schedule = Schedule(kind=kind, floor=0.3)
        assert (schedule.at(0, 1000)[0], schedule.at(999, 1000)[0]) == pytest.approx((1, 0.3), 0.01)


def test_max_tokens_trains_on_the_end_of_the_text_alone():
    other_start = tiny.dataset(tiny.TEXT[4000:9000], DATA.tokenizer)
    config = tiny.config(max_tokens=3000)
    assert weights(fit(DATA, config, tiny.RUNTIME)) == weights(
        fit(other_start, config, tiny.RUNTIME)
    )


def interrupt_at(monkeypatch, number):
    asked, real = [], Batches.__getitem__

    def spy(self, n):
        asked.append(n)
        if n == number:
            raise KeyboardInterrupt
        return real(self, n)

    monkeypatch.setattr(batches.Batches, "__getitem__", spy)
    return asked


@pytest.fixture
def interrupted(monkeypatch):
    """A run stopped after 10 of its 20 steps."""
    monkeypatch.setenv("LMLAB_CHECKPOINT_SECONDS", "0")
    train = {"optimizer": {"kind": "muon"}, "evaluations": 4, "snapshots": [0.2], "average": 0.2}
    config = tiny.config(STATEFUL | {"counts": {}}, **train)
    checkpoint = Checkpoint("test", config, tiny.RUNTIME, DATA)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 10)
        fit(DATA, config, tiny.RUNTIME, checkpoint)
    return config, checkpoint


def test_ten_and_ten_steps_equal_twenty(interrupted, monkeypatch):
    config, checkpoint = interrupted
    unbroken = fit(DATA, config, tiny.RUNTIME)
    interrupt_at(monkeypatch, 5)  # which a resumed run does not come back to
    resumed = fit(DATA, config, tiny.RUNTIME, checkpoint)
    assert weights(resumed) == weights(unbroken) and resumed.record == unbroken.record
    np.testing.assert_equal(resumed.snapshots[4].arrays, unbroken.snapshots[4].arrays)


def test_torn_and_foreign_checkpoints_are_passed_over(interrupted):
    config, checkpoint = interrupted
    other_text = tiny.dataset(tiny.TEXT[1:9000], DATA.tokenizer, tiny.TEXT[9000:10_000])
    assert Checkpoint("test", config, tiny.RUNTIME, DATA).read()[0]["step"] == 10
    assert Checkpoint("test", tiny.config(STATEFUL), tiny.RUNTIME, DATA).read() is None
    assert Checkpoint("test", config, tiny.RUNTIME, other_text).read() is None
    whole = checkpoint.path.read_bytes()
    for torn in (b"", whole[:-9], whole[:-900] + b"\1" * 900):
        checkpoint.path.write_bytes(torn)
        assert checkpoint.read() is None


def wreck(monkeypatch, calls, factor):
    """Blow up the weights after these calls of the stepper, as a bad batch would."""
    count, real = iter(range(1000)), Stepper.__call__

    def call(self, *arguments):
        result = real(self, *arguments)
        if next(count) in calls:
            self.net.head.output.weight.data *= factor
        return result

    monkeypatch.setattr(step.Stepper, "__call__", call)


@pytest.mark.parametrize("factor", [300, np.nan])
@pytest.mark.parametrize("call", [21, 24])
def test_a_spike_is_rolled_back_and_its_batches_skipped(monkeypatch, factor, call):
    config = tiny.config(steps=100, rollbacks=2, optimizer={"rate": 0.01})
    calm = fit(DATA, config, tiny.RUNTIME).record
    wreck(monkeypatch, [call], factor)
    asked = interrupt_at(monkeypatch, None)
    record = fit(DATA, config, tiny.RUNTIME).record
    assert not calm["spikes"]
    assert [(s["step"], s["rolled_back"]) for s in record["spikes"]] == [(call + 2, True)]
    assert record["last_bits"] == pytest.approx(calm["last_bits"], abs=0.4)
    assert asked[1:] == list(range(max(asked) + 1)) and max(asked) >= 104
    assert [point["step"] for point in record["curve"]] == list(range(5, 101, 5))


def test_rollbacks_are_bounded_and_nan_is_an_error(monkeypatch):
    wreck(monkeypatch, range(21, 1000), np.nan)
    with pytest.raises(LabError, match="loss is not finite by step"):
        fit(DATA, tiny.config(steps=100, rollbacks=2), tiny.RUNTIME)


def test_a_first_loss_far_from_uniform_is_refused():
    with pytest.raises(LabError, match="far from ln"):
        fit(DATA, tiny.config({"tie": True, "embedding_std": 1.0}), tiny.RUNTIME)


def test_early_stopping_keeps_the_best_step_and_never_looks_at_validation_text():
    text = tiny.random_text(600)
    train = {"steps": 400, "evaluations": 40, "hold_out": 0.2, "optimizer": {"rate": 0.02}}
    stopped, other = (
        fit(tiny.dataset(text, tiny.LETTERS, valid), tiny.config(patience=3, **train), tiny.RUNTIME)
        for valid in (text, "abc" * 50)
    )
    kept = stopped.record["kept_step"]
    assert stopped.record["steps"] == kept + 30 < 400 and weights(stopped) == weights(other)
    whole = fit(
        tiny.dataset(text, tiny.LETTERS), tiny.config(snapshots=[kept / 400], **train), tiny.RUNTIME
    )
    np.testing.assert_equal(stopped.model.arrays, whole.snapshots[kept].arrays)
