"""What every model must do, whatever is inside it."""

import numpy as np
import pytest
import tiny

from lmlab.core.saved import SavedModel
from lmlab.sampling.filters import Sampler
from lmlab.sampling.generation import generate
from lmlab.scoring.windows import sliding, token_bits

STORED = tiny.every_model()
TOKENS = np.random.default_rng(0).choice(8, (3, 24), p=[0.08, 0.02, 0.4, 0.3] + [0.05] * 4)


@pytest.fixture(params=STORED)
def model(request, tmp_path):
    STORED[request.param].write(tmp_path / "model")
    return tiny.model(SavedModel.read(tmp_path / "model"))


def close(a, b):
    np.testing.assert_allclose(a, b, atol=2e-5)


def test_distributions_sum_to_one(model):
    log_p = model.predict(TOKENS)
    assert log_p.shape == (3, 24, 8) and np.isfinite(log_p).all()
    close(np.exp(log_p).sum(-1), 1)


def test_later_tokens_and_other_rows_change_nothing(model):
    whole = model.predict(TOKENS)
    for cut in (1, 7, 23):
        changed = (TOKENS + 1) % 8
        changed[0, :cut] = TOKENS[0, :cut]
        close(model.predict(changed)[0, :cut], whole[0, :cut])


@pytest.mark.parametrize("cuts", [range(1, 24), [5, 8, 9], [2, 21]])
def test_piece_by_piece_equals_all_at_once(model, cuts):
    state = model.start()
    pieces = [model.predict(piece, state) for piece in np.split(TOKENS, cuts, axis=1)]
    close(np.concatenate(pieces, 1), model.predict(TOKENS))


def test_asking_for_the_last_positions_gives_the_same(model):
    for last in (1, 2, 13):
        close(model.predict(TOKENS, last=last), model.predict(TOKENS)[:, -last:])


def test_state_follows_its_rows(model):
    state, rows = model.start(), np.array([2, 0, 0, 1])
    model.predict(TOKENS[:, :10], state, last=1)
    state.select(rows)
    close(model.predict(TOKENS[rows, 10:], state), model.predict(TOKENS[rows])[:, 10:])


def test_no_dropout_and_no_trace_of_a_longer_input(model):
    first = model.predict(TOKENS[:, :5])
    model.predict(TOKENS)
    assert np.array_equal(model.predict(TOKENS[:, :5]), first)


@pytest.mark.parametrize("sampler", [Sampler(), Sampler(beams=2)], ids=["drawn", "beams"])
def test_the_cache_changes_no_token_even_past_the_context(model, sampler):
    prompt = TOKENS[:1, :18]
    cached, plain = (list(generate(model, prompt, 25, sampler, cache=c)) for c in (True, False))
    assert np.array_equal(cached, plain)


@pytest.mark.parametrize("name", tiny.NETS)
def test_in_bf16_a_network_stays_normalised_and_close(name):
    model = tiny.model(STORED[name])
    exact = model.predict(TOKENS)
    model.round_to_bf16()
    state = model.start()
    rounded = np.concatenate([model.predict(part, state) for part in np.split(TOKENS, [5], 1)], 1)
    close(np.exp(rounded).sum(-1), 1)
    assert 0 < np.abs(rounded - exact).mean() < 0.02


@pytest.mark.parametrize("name", tiny.NETS)
def test_training_finds_nothing_in_random_text(name):
    """A leak would show as a loss below the entropy, in training or in scoring."""
    data = tiny.dataset(tiny.random_text(20_000), tiny.LETTERS, tiny.random_text(3000, seed=1))
    config = tiny.config(tiny.NETS[name], steps=60, batch=8, optimizer={"rate": 0.02})
    fitted = tiny.trained(data, config)
    scored = token_bits(sliding(tiny.model(fitted.model), data.valid), data.valid).mean()
    for bits in (scored, fitted.log["last_bits"]):
        assert np.log2(6) - 0.02 < bits < np.log2(6) + 0.2
