"""Special tokens, chat templates and generation settings, against `transformers`."""

import json
from dataclasses import replace
from pathlib import Path

import gguf
import pytest
import tiny
import tokenizers
import torch
import transformers
from checkpoints import BYTE_LEVEL, EOS, LLAMA, TEXT, checkpoint

from lmlab import api
from lmlab.core.protocol import eos_token
from lmlab.sampling.prompts import prompt_tokens

START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
CHAT = [{"role": "user", "content": "Cafe\u0301, the name of it"}]  # which the tokenizer normalises


def chat_model(adds_bos=False, **generation):
    """As SmolLM2-Instruct, whose BOS and EOS are its template's markers; or else as Llama."""
    library = tokenizers.Tokenizer.from_str(json.dumps(BYTE_LEVEL))
    library.add_special_tokens([START, END, "<s>"])
    bos, template = ("<s>", "{{ bos_token }}" + TEMPLATE) if adds_bos else (START, TEMPLATE)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=library, bos_token=bos, eos_token=END, add_bos_token=adds_bos
    )
    tokenizer.chat_template = template
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    model = checkpoint(LLAMA | ids | {"max_position_embeddings": 80, "vocab_size": len(tokenizer)})
    tokenizer.save_pretrained("theirs")
    transformers.GenerationConfig(**ids | generation).save_pretrained("theirs")
    return model, transformers.AutoTokenizer.from_pretrained("theirs")


def read(model, prompt):
    return prompt_tokens(model.raw, prompt, model.config.get("inherited"))


@pytest.mark.parametrize("adds_bos", [False, True])
def test_a_chat_has_the_ids_and_the_answer_of_transformers(adds_bos):
    theirs, tokenizer = chat_model(adds_bos)
    prompt = tokenizer.apply_chat_template(CHAT, tokenize=False)
    tokens = tokenizer.apply_chat_template(CHAT)["input_ids"]
    greedy = theirs.generate(torch.tensor([tokens]), max_new_tokens=9)[0, len(tokens) :].tolist()
    chat_model(adds_bos, eos_token_id=[tokenizer.eos_token_id, greedy[-1]])
    answer = tokenizer.decode(greedy[: greedy.index(greedy[-1])])
    answer = answer.replace(EOS, f"\n{EOS}\n").replace("\0", "\ufffd")  # as we print them
    ours = api.load("theirs")
    assert read(ours, prompt) == tokens
    assert read(ours, f"a{END}") == tokenizer.encode(f"a{END}")
    assert ours.sample(prompt, 20, temperature=0).rstrip("\ufffd") == answer.rstrip("\ufffd") != ""
    top = ours.next_tokens(prompt, 1)
    assert top["probability"].iloc[0] == pytest.approx(
        theirs(torch.tensor([tokens])).logits[0, -1].softmax(0).max().item(), rel=1e-4
    )


@pytest.mark.parametrize(("adds_bos", "first"), [(False, EOS), (True, "<s>")])
def test_a_plain_text_is_no_turn_and_a_corpus_has_no_markers(adds_bos, first):
    _, tokenizer = chat_model(adds_bos)
    ours = api.load("theirs")
    assert ours.raw.primer == tokenizer.convert_tokens_to_ids(first)
    assert eos_token(ours.raw.tokenizer) == tokenizer.convert_tokens_to_ids(EOS)
    table = ours.table(f"{START}a{END}")
    assert len(table) > 10


def test_an_older_folder_keeps_its_first_token():
    _, tokenizer = chat_model()
    saved, start = api.load("theirs").saved, tokenizer.bos_token_id
    config = saved.config | {"primer": start}
    del config["inherited"]
    replace(saved, config=config).write(Path("old"))
    ours = api.load("old")
    assert read(ours, "a")[0] == read(ours, f"a{END}")[0] == start
    assert read(ours, f"{START}a").count(start) == 1


def test_the_checkpoints_sampling_is_the_default():
    chat_model(do_sample=True, top_k=1)
    ours = api.load("theirs")
    greedy = ours.sample("a", 8, temperature=0)
    assert ours.sample("a", 8) == greedy != ours.sample("a", 8, top_k=400)


@pytest.mark.parametrize(("adds_bos", "tuned"), [(False, True), (True, False)])
def test_an_export_keeps_the_parents_settings(adds_bos, tuned):
    _, theirs = chat_model(adds_bos, do_sample=True, temperature=0.6, repetition_penalty=1.1)
    Path("text.txt").write_bytes(tiny.TEXT[:6000].encode())
    model = api.load("theirs")
    if tuned:
        model = api.train("text.txt", "child", init_from="theirs", train={"steps": 1})
    model.export("out")
    ours = transformers.AutoTokenizer.from_pretrained("out")
    assert ours.apply_chat_template(CHAT) == theirs.apply_chat_template(CHAT)
    assert ours.encode(f"{START}e\u0301") == theirs.encode(f"{START}e\u0301")
    assert (ours.bos_token_id, ours.eos_token_id) == (theirs.bos_token_id, theirs.eos_token_id)
    assert ours.pad_token_id not in (None, ours.bos_token_id, ours.eos_token_id, 0)
    expected = transformers.GenerationConfig.from_pretrained("theirs")
    if tuned:
        expected.eos_token_id = [expected.eos_token_id, 0]
    assert transformers.GenerationConfig.from_pretrained("out") == expected
    assert api.load("out").score_text(TEXT[:200]) == model.score_text(TEXT[:200])

    model.export("out.gguf")
    field = gguf.GGUFReader("out.gguf").fields
    assert field["tokenizer.chat_template"].contents() == theirs.chat_template
    assert field["tokenizer.ggml.add_bos_token"].contents() == adds_bos
    assert field["tokenizer.ggml.eos_token_id"].contents() == theirs.eos_token_id
