"""A prompt's tokens, and how a pretrained model's makers would have it answered.

`inherited` is that key of the model's config; `tokenizers.pretrained.Inherited` describes it.
"""

from collections.abc import Set

from lmlab.core.params import Json, lookup, parse
from lmlab.core.protocol import LanguageModel, eos_token
from lmlab.sampling.filters import Sampler
from lmlab.tokenizers.pretrained import PretrainedTokenizer, eos_ids
from lmlab.tokenizers.tokens import encode

# A small model's unlikely tokens make non-words, but cutting them off can trap it in a loop.
DEFAULT_SAMPLER = Sampler(temperature=0.8)


def marked_tokens(model: LanguageModel, prompt: str, inherited: Json) -> list[int] | None:
    """If the prompt names a special token, as a chat does, the tokens that `transformers` gives."""
    tokenizer = model.tokenizer
    if not isinstance(tokenizer, PretrainedTokenizer) or not tokenizer.has_marker(prompt):
        return None
    tokens = tokenizer.encode_marked(prompt, inherited)
    lacks_bos = inherited.get("adds_bos", True) and tokens[0] != model.primer
    return [model.primer, *tokens] if lacks_bos else tokens


def prompt_tokens(model: LanguageModel, prompt: str, inherited: Json | None) -> list[int]:
    """All that the model reads of a prompt, from its first token."""
    marked = marked_tokens(model, prompt, inherited or {})
    return marked or [model.primer, *encode(model.tokenizer, prompt).tolist()]


def last_tokens(model: LanguageModel, is_marked: bool, inherited: Json) -> Set[int | None]:
    """Those that end an answer. Outside a chat, the end of a document only leads to the next."""
    ends, eos = set(eos_ids(inherited.get("generation", {}))), eos_token(model.tokenizer)
    is_chat = is_marked or lookup(inherited, "tokenizer_config.chat_template")
    return (ends or {eos}) if is_chat else ends - {eos}


def with_defaults(sampler: Sampler, inherited: Json) -> Sampler:
    """What the caller leaves unsaid comes from the checkpoint, if that asks for sampling.

    Our own default holds only where neither says anything.
    """
    theirs = inherited.get("generation", {})
    if sampler.beams or not theirs.get("do_sample"):
        return sampler if sampler.model_fields_set else DEFAULT_SAMPLER
    # `transformers` switches a filter off with 0.
    defaults = {key: theirs[key] for key in Sampler.model_fields if theirs.get(key)}
    return parse(Sampler, defaults | sampler.model_dump(exclude_unset=True), "generation_config")
