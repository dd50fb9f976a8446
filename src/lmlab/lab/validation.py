"""Checking the whole of params.yaml."""

import re
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from pathlib import Path

from lmlab.comparisons.settings import comparison_config
from lmlab.core.errors import LabError
from lmlab.core.params import MODEL_BLOCKS, Json, Params, Runtime, lookup
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.split import SplitConfig
from lmlab.models.mixing import MixtureConfig, shared_params
from lmlab.models.pretrained.hub import PretrainedConfig
from lmlab.nets.limits import MAX_CONTEXT
from lmlab.ngram.smoothing import NgramConfig
from lmlab.tokenizers.registry import AnyTokenizer
lazy from lmlab.training.entries import network_config, read_entry, tuned_entry

SETTINGS: Json = {"corpus": CorpusConfig, "split": SplitConfig, "runtime": Runtime}
BLOCKS = ["tokenizers", *MODEL_BLOCKS, "recipes", "comparisons"]
type Configs = dict[str, tuple[str, Json]]  # the kind and the params of each model
# Stands in for a model from elsewhere, whose shape is known only once it is read.
ANY_PARENT: Json = {
    "tokenizer": "",
    "net": {"family": "transformer", "layers": 1, "width": 4, "context": MAX_CONTEXT},
}


def _among(name: str, known: Collection[str], where: str) -> None:
    if name not in known:
        raise LabError(f"{where}: {name} is not one of {', '.join(known) or 'nothing'}")


def _plain_names(names: Collection[str], where: str) -> None:
    for name in names:  # they become folders, stage names and parts of commands
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
            raise LabError(f"{where}: {name!r} may hold only letters, digits, - and _")


def validate(params: Params) -> None:
    if "sweeps" in params.tree:
        raise LabError("sweeps are now networks and comparisons; `lmlab upgrade` rewrites them")
    for key in params.tree:
        _among(key, [*SETTINGS, *BLOCKS, "models", "studies"], str(params.path))
    for key, kind in SETTINGS.items():
        params.get(key, kind)
    for block in BLOCKS:
        _plain_names(params.names(block), block)
    tokenizers = params.names("tokenizers")
    for name in tokenizers:
        params.get(f"tokenizers.{name}", AnyTokenizer)
    models = _models(params, tokenizers)
    for name in params.names("comparisons"):
        config = comparison_config(params, name)
        for model in config.sides:
            _among(model, models, f"comparisons.{name}")
            if config.scale and model not in params.names("networks"):
                raise LabError(f"comparisons.{name}.scale: {model} is not one of the networks")
    subjects = {"models": models, "networks": params.names("networks"), "tokenizers": tokenizers}
    _studies(params, subjects)


def _models(params: Params, tokenizers: list[str]) -> list[str]:
    defined = [name for block in MODEL_BLOCKS for name in params.names(block)]
    folders = [name.lower() for name in defined]  # macOS and Windows ignore the case
    if twice := [name for name in defined if folders.count(name.lower()) > 1]:
        raise LabError(f"{twice[0]} is defined twice among {', '.join(MODEL_BLOCKS)}")
    configs: Configs = {}
    for name in params.names("ngrams"):
        configs[name] = "ngram", params.get(f"ngrams.{name}", NgramConfig).model_dump()
    for name in params.names("networks"):
        candidates = read_entry(params, name).candidates
        for candidate in candidates:
            try:
                candidate.net.refuse_oversized()
            except LabError as error:
                raise LabError(f"networks.{name}: {error}") from None
        configs[name] = "network", candidates[0].model_dump()
    for name, (_, config) in configs.items():
        _among(config["tokenizer"], tokenizers, f"the tokenizer of {name}")
    for name in params.names("pretrained"):
        source = params.get(f"pretrained.{name}", PretrainedConfig).model
        configs[name] = "network", ANY_PARENT | {"tokenizer": source}
    _fine_tuned(params, configs)
    _mixtures(params, configs, defined)

    models = params.get("models", list[str])
    for name in [*models, *configs]:
        if name not in configs or models.count(name) != 1:
            rule = "must be defined, and listed once for DVC; `lmlab repro` keeps this list"
            raise LabError(f"models: {name} {rule}")
    return models


def _sources_first(sources: dict[str, list[str]], cycle: str) -> list[str]:
    """The entries, each after those that it is made from."""
    try:
        return [name for name in TopologicalSorter(sources).static_order() if name in sources]
    except CycleError as error:
        raise LabError(cycle.format(error.args[1][0])) from None


def _fine_tuned(params: Params, configs: Configs) -> None:
    names = params.names("fine_tuned")
    parents = {name: [params.get(f"fine_tuned.{name}.train.init_from", str)] for name in names}
    networks = sorted({*params.names("networks"), *params.names("pretrained"), *names})
    for name in _sources_first(parents, "fine_tuned.{} descends from itself"):
        where, [parent] = f"fine_tuned.{name}", parents[name]
        if "/" not in parent:  # or else a model folder, from data/models
            _among(parent, networks, f"{where}.train.init_from")
        from_elsewhere = "/" in parent or parent in params.names("pretrained")
        known = ANY_PARENT if from_elsewhere else configs[parent][1]
        entry = tuned_entry(known, from_elsewhere, params.get(where, Json), where)
        configs[name] = "network", entry.candidates[0].model_dump()


def _mixtures(params: Params, configs: Configs, defined: list[str]) -> None:
    names = params.names("mixtures")
    members = {name: params.get(f"mixtures.{name}", MixtureConfig).members for name in names}
    for name in _sources_first(members, "mixtures.{} is a member of itself"):
        for member in members[name]:
            _among(member, defined, f"mixtures.{name}.members")
        configs[name] = "mixture", shared_params(name, [configs[each] for each in members[name]])


def _is_of_words(params: Params, subject: str, name: str) -> bool:
    own = name if subject == "tokenizers" else lookup(params.tree, f"networks.{name}.tokenizer")
    return lookup(params.tree, f"tokenizers.{own}.kind") == "word"


def _studies(params: Params, subjects: dict[str, list[str]]) -> None:
    kinds = sorted(
        file.parent.name for file in Path(__file__).parents[1].glob("studies/*/measure.py")
    )
    for kind in params.names("studies"):
        _among(kind, kinds, "studies")
        study = import_module(f"lmlab.studies.{kind}.measure")
        names = params.names(f"studies.{kind}")
        _plain_names(names, f"studies.{kind}")
        for name in names:
            settings = params.get(f"studies.{kind}.{name}", study.Settings)
            if subject := study.SUBJECTS:
                _among(name, subjects[subject], f"studies.{kind}")
            if hasattr(study, "PER_CHARACTER") and _is_of_words(params, subject, name):
                raise LabError(
                    f"studies.{kind}.{name} measures bits per character, "
                    "which a word tokenizer does not give; use characters or BPE"
                )
            unknown = params.names("pretrained") + params.names("fine_tuned")  # in shape, as yet
            if hasattr(settings, "needs") and name not in unknown:
                is_network = name in subjects["networks"]
                net = network_config(params, name).net.model_dump() if is_network else {}
                if lacking := settings.needs(net):
                    raise LabError(f"studies.{kind}.{name} needs {lacking}")
