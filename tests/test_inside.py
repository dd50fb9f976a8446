"""The look inside, against `transformers` and against plain counting."""

import json
import pickle
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import nbformat
import numpy as np
import pytest
import tiny
import torch
import transformers
from nbclient import NotebookClient

from lmlab.api import Model
from lmlab.core.errors import LabError
from lmlab.tokenizers.bpe import BpeTokenizer

TEXT, BYTES = "abcabfedcab", BpeTokenizer([])
LLAMA = tiny.ROPE | {"mlp": {"activation": "swiglu"}, "attention": {"heads": 4, "kv_heads": 2}}


def model(stored):
    return Model(stored, tiny.RUNTIME, "it")


@pytest.mark.parametrize("net", [{}, LLAMA, LLAMA | {"moe": {"experts": 4}}])
def test_attention_hidden_states_and_routing_are_those_of_transformers(net):
    ours = model(tiny.saved_network(net))
    ours.export("out")
    loaded = transformers.AutoModelForCausalLM.from_pretrained("out", attn_implementation="eager")
    wanted = {"output_attentions": True, "output_hidden_states": True}
    wanted |= {"output_router_logits": True} if "moe" in net else {}
    with torch.no_grad():
        theirs = loaded(torch.tensor([[ours.raw.primer, *ours.encode(TEXT)]]), **wanted)
    inside = ours.inside(TEXT)
    assert inside.pieces == ["\n", *TEXT] and list(inside.attention) == [0, 1]
    np.testing.assert_allclose(
        [*inside.attention.values()], torch.cat(theirs.attentions), atol=1e-5
    )
    np.testing.assert_allclose(inside.hidden_states, torch.cat(theirs.hidden_states), atol=1e-4)
    if "moe" in net:
        logits, experts = torch.stack(theirs.router_logits).topk(2)
        assert inside.routing["expert"].tolist() == experts.flatten().tolist()
        np.testing.assert_allclose(inside.routing["gate"], logits.softmax(-1).flatten(), atol=1e-5)


def test_layers_keep_their_numbers_and_windows():
    net = {"layers": 3, "mixers": ["none", "sliding", "recurrent"], "attention": {"window": 3}}
    inside = model(tiny.saved_network(net)).inside(TEXT)
    distance = np.subtract.outer(np.arange(12), np.arange(12))
    assert list(inside.attention) == [1] and len(inside.hidden_states) == 4
    assert ((inside.attention[1] > 0) == ((distance >= 0) & (distance < 3))).all()


def test_the_last_hidden_state_of_an_lstm_is_what_its_head_reads():
    lstm = model(tiny.saved_network(tiny.NETS["lstm"]))
    logits = lstm.inside(TEXT).hidden_states[-1][-1] @ lstm.saved.arrays["head.output.weight"].T
    found = lstm.next_tokens(TEXT, None)["probability"].sort_index()
    np.testing.assert_allclose(found, np.exp(logits) / np.exp(logits).sum(), atol=1e-6)


def test_a_count_model_order_by_order():
    counts = model(tiny.saved_ngram(tiny.dataset("abc" * 5 + "dbe" * 9 + "fbe")))
    table = counts.by_order("ab", 2).set_index("text")
    # Two tokens precede "be" and one precedes "bc", but only c has followed "ab".
    assert list(table.index) == ["c", "e"] and table["order 2"].idxmax() == "e"
    assert table["order 3"].tolist() == counts.next_tokens("ab", 2)["probability"].tolist()
    np.testing.assert_allclose(counts.by_order("ab", None).iloc[:, 1:].sum(), [1, 1, 1], 1e-5)


def test_the_table_spells_the_text_and_adds_up_to_the_score():
    net = model(tiny.saved_network())
    table = net.table(TEXT)
    assert "".join(table["text"]) == TEXT
    assert table["bits"].sum() == pytest.approx(net.score_text(TEXT).bits)
    assert table["top_text"][4] == net.next_tokens(TEXT[:4])["text"].iloc[0]


class Parts(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_users_text_stays_text():
    net, text = model(tiny.saved_network({"context": 64}, BYTES)), '</pre><b a="">é$\\x$&lt;'
    score = net.score_text(text)
    shown = Parts(score._repr_html_())
    assert shown.tags == {"p", "pre", "span"} and shown.text.endswith(text)
    assert json.dumps(score.to_json()) and pickle.loads(pickle.dumps(score)) == score
    dollars = model(tiny.saved_network({}, BpeTokenizer([(36, 94), (256, 36)])))
    dollars.inside("$^$").plot_attention(0, 0).savefig(BytesIO())  # bad maths, if it were maths


@pytest.mark.parametrize(
    ("name", "look", "fault"),
    [
        ("kn", lambda model: model.inside("a"), "not a network"),
        ("lstm", lambda model: model.by_order("a"), "not a count model"),
        ("lstm", lambda model: model.inside("a").attention, "no attention"),
        ("rope", lambda model: model.inside("a").routing, "no mixture of experts"),
        ("rope", lambda model: model.inside("a" * 24), "23 fit the context"),
        ("rope", lambda model: model.inside("a").plot_attention(0, 2), r"head must be.*\[0, 1\]"),
        ("rope", lambda model: model.next_tokens("a", -1), "count"),
    ],
)
def test_what_a_model_lacks_is_named(name, look, fault):
    with pytest.raises(LabError, match=fault):
        look(model(tiny.every_model()[name]))


def test_the_notebook_is_stored_clean_and_runs(monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    notebook = nbformat.read(tiny.ROOT / "docs/tour.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    NotebookClient(notebook).execute()
    shown = {kind for cell in cells for output in cell.outputs for kind in output.get("data", [])}
    assert {"text/html", "image/png"} <= shown
    assert cells[-1].outputs[0].text.strip().endswith(("better", "worse", "within noise"))
