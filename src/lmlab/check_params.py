"""Checking the whole of params.yaml."""

import re
from collections.abc import Collection
from importlib import import_module
from pkgutil import iter_modules

from lmlab import studies
from lmlab.core.errors import LabError
from lmlab.core.files import Json
from lmlab.core.params import MODEL_BLOCKS, Params, Runtime
from lmlab.corpus.settings import CorpusConfig
from lmlab.corpus.split import SplitConfig
from lmlab.mixtures.fitting import MixtureConfig, shared_params
from lmlab.ngram.smoothing import NgramConfig
from lmlab.studies.sweep import variants
from lmlab.tokenizers.building import TokenizerConfig
from lmlab.training.settings import network_config

SETTINGS = {"corpus": CorpusConfig, "split": SplitConfig, "runtime": Runtime}
BLOCKS = ["tokenizers", *MODEL_BLOCKS, "recipes", "sweeps", "comparisons"]


def _among(name: str, known: Collection[str], where: str) -> None:
    if name not in known:
        raise LabError(f"{where}: {name} is not one of {', '.join(known) or 'nothing'}")


def _plain_names(names: Collection[str], where: str) -> None:
    for name in names:  # they become folders, stage names and parts of commands
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
            raise LabError(f"{where}: {name!r} may hold only letters, digits, - and _")


def validate(params: Params) -> None:
    for key in params.tree:
        _among(key, [*SETTINGS, *BLOCKS, "models", "studies"], str(params.path))
    for key, kind in SETTINGS.items():
        params.get(key, kind)
    for block in BLOCKS:
        _plain_names(params.names(block), block)
    tokenizers = params.names("tokenizers")
    for name in tokenizers:
        params.get(f"tokenizers.{name}", TokenizerConfig)
    models = _models(params, tokenizers)
    for name in params.names("sweeps"):
        configs = variants(params, name)
        _plain_names(configs, f"sweeps.{name}.variants")
        for label, config in configs.items():
            _among(config.tokenizer, tokenizers, f"sweeps.{name}.variants.{label}.tokenizer")
    for name in params.names("comparisons"):
        for model in params.get(f"comparisons.{name}", list[str]):
            _among(model, models, f"comparisons.{name}")
    subjects = {"models": models, "networks": params.names("networks"), "tokenizers": tokenizers}
    _studies(params, subjects)


def _models(params: Params, tokenizers: list[str]) -> list[str]:
    defined = [name for block in MODEL_BLOCKS for name in params.names(block)]
    if twice := [name for name in defined if defined.count(name) > 1]:
        raise LabError(f"{twice[0]} is defined twice among ngrams, networks and mixtures")
    configs: dict[str, Json] = {}
    for name in params.names("ngrams"):
        configs[name] = params.get(f"ngrams.{name}", NgramConfig).model_dump()
    for name in params.names("networks"):
        configs[name] = network_config(params, name).model_dump()
    for name, config in configs.items():
        _among(config["tokenizer"], tokenizers, f"the tokenizer of {name}")
    for name in params.names("mixtures"):
        members = params.get(f"mixtures.{name}", MixtureConfig).members
        for member in members:
            _among(member, configs, f"mixtures.{name}.members")
        configs[name] = shared_params(name, [configs[member] for member in members])

    models: list[str] = params.get("models", list[str])
    for name in models:
        _among(name, configs, "models")
    for name in configs:
        if models.count(name) != 1:
            raise LabError(f"models must list {name} once, so that it is scored")
    return models


def _studies(params: Params, subjects: dict[str, list[str]]) -> None:
    kinds = [m.name for m in iter_modules(studies.__path__) if m.ispkg]
    known = {kind: import_module(f"lmlab.studies.{kind}.measure") for kind in kinds}
    for kind in params.names("studies"):
        _among(kind, known, "studies")
        names = params.names(f"studies.{kind}")
        _plain_names(names, f"studies.{kind}")
        for name in names:
            settings = params.get(f"studies.{kind}.{name}", known[kind].Settings)
            if subject := known[kind].SUBJECTS:
                _among(name, subjects[subject], f"studies.{kind}")
            if hasattr(settings, "needs"):
                is_network = name in subjects["networks"]
                net = network_config(params, name).net.model_dump() if is_network else {}
                if lacking := settings.needs(net):
                    raise LabError(f"studies.{kind}.{name} needs {lacking}")
