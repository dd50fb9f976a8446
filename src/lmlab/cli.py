"""The `lmlab` command."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from lmlab import api
from lmlab.arguments import parser
from lmlab.core.errors import LabError, plain_errors
from lmlab.lab.ending import end_quietly, interrupt_on_request
lazy from lmlab.lab.overrides import parse_changes, repeating
lazy from lmlab.lab.train import default_recipe
lazy from lmlab.lab.trying.printing import describe


def _show(result: Mapping[str, Any], as_json: bool) -> None:
    numbers = (
        f"{k:15} {v:,}" if isinstance(v, int) else f"{k:15} {v:,.4f}" for k, v in result.items()
    )
    print(json.dumps(result) if as_json else "\n".join(numbers))


def init(folder: str, **options: Any) -> None:
    """Make a new lab, with its own pipeline, params and source.

    example: lmlab init alice --text alice.txt"""
    api.init(folder, **options)
    print(f"Made a lab in {folder}. In it, run `lmlab repro fast` for a first result,")
    print("or `lmlab try examples/conv.py` for a first verdict.")


def train(text: list[str], out: str, changes: Sequence[str] = (), **options: Any) -> None:
    """Train a model on your text, or fine-tune one, with no lab.

    example: lmlab train alice.txt --out alice --set train.steps=100"""
    reading = options.keys() & {"encoding", "field", "separator", "include", "valid", "test"}
    settings = parse_changes([*changes], corpus={key: options.pop(key) for key in reading})
    model = api.train(text, out, **options, **settings)
    print(model.describe())
    if "minutes" in options:
        flags = repeating(model.config["params"]["train"])
        if not options.keys() & {"recipe", "init_from"}:
            flags = f"--recipe {default_recipe(options['minutes'])} {flags}"
        print(f"To repeat this run, give in place of --minutes: {flags}")


def upgrade() -> None:
    """Merge the installed release into this lab's source, and migrate its params.

    example: lmlab upgrade"""
    print(f"This lab has lmlab {api.upgrade()}. `lmlab repro` brings its results up to date.")


def repro(**options: Any) -> None:
    """Run the pipeline's stages side by side, or just those of a comparison or a model.

    example: lmlab repro experts"""
    for answer in api.repro(**options):
        print(f"\n{answer}")


def try_(
    ideas: list[str], as_json: bool = False, changes: Sequence[str] = (), **options: Any
) -> None:
    """Train ideas, each a file of plain PyTorch, and their baseline, and give each a verdict.

    example: lmlab try conv.py"""

    def show(result: dict[str, Any]) -> None:
        print(json.dumps(result) if as_json else f"{describe(result)}\n", flush=True)

    api.try_ideas(ideas, show, **parse_changes([*changes]) | options)


def worker(address: str, **options: Any) -> None:
    """Do the runs that a Dask scheduler hands out, until interrupted.

    example: lmlab worker tcp://127.0.0.1:8786"""
    api.join_cluster(address, **options)


def check(partial: bool = False) -> None:
    """Hold the results against claims.yaml.

    example: lmlab check"""
    checked = api.check(partial)
    failed = [each for each in checked if each.outcome == "fails"]
    for each in failed:
        print(f"FAILS {each.claim.name}: {each.found}, expected {each.claim.expected}")
    counts = Counter(each.outcome for each in checked)
    print(f"{counts['holds']} hold, {len(failed)} fail, {counts['not applicable']} not applicable")
    if not failed and not counts["holds"]:
        raise LabError("nothing was checked: no claim in claims.yaml applies to this text")
    sys.exit(bool(failed))


def status(clean: bool = False) -> None:
    """Name stale stages and what removed stages left behind.

    example: lmlab status"""
    if clean:
        api.clean()
    problems = api.problems()
    print("\n".join(problems) or "dvc.lock and reports/ match the code and the params")
    sys.exit(bool(problems))


def _load(options: dict[str, Any]) -> api.Model:
    """Takes what it uses out of `options`."""
    loading = options.keys() & {"model", "extend", "precision", "idea"}
    return api.load(**{key: options.pop(key) for key in loading})


def sample(prompt: str = "", **options: Any) -> None:
    """Write text: the prompt, then what the model adds.

    example: lmlab sample fast --prompt "The " --max-tokens 200 --top-p 0.9"""
    pieces = _load(options).stream(prompt, **options)
    for piece in chain([prompt], pieces, ["\n"]):
        sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()


def score(as_json: bool = False, **options: Any) -> None:
    """Measure a model's loss on a text, or on each row of a table alone.

    example: lmlab score fast README.md --html surprise.html"""
    _show(_load(options).score(**options).to_json(), as_json)


def pairs(as_json: bool = False, **options: Any) -> None:
    """Count how often a model prefers the acceptable sentence of a minimal pair.

    example: lmlab pairs hf:openai-community/gpt2 blimp.jsonl"""
    result = _load(options).pairs(**options)
    print(json.dumps(result.to_json()) if as_json else result.describe())


def compare(a: str, b: str, as_json: bool = False, **options: Any) -> None:
    """Say whether B is better than A, beyond noise.

    example: lmlab compare dense moe"""
    result = api.compare(a, b, **options)
    print(json.dumps(result) if as_json else "\n".join(_comparison(result, a, b)))


def _comparison(result: dict[str, Any], a: str, b: str) -> Iterator[str]:
    changes = [f"{key}: {old} -> {new}" for key, (old, new) in result["params"].items()]
    yield from [*(changes or ["The params are the same."]), ""]
    unit = "character" if "bpc" in result else "word"
    unit += " of the test text" if result["text"] == "test" else ""
    for name, seeds in zip((a, b), result["seeds"], strict=True):
        each = f" (seeds: {', '.join(f'{bpc:.4f}' for bpc in seeds)})" if seeds[1:] else ""
        yield f"{name}: {sum(seeds) / len(seeds):.4f} bits per {unit}{each}"
    difference, verdict = f"difference: {result['difference']:+.4f}", result["verdict"]
    if verdict == "needs seeds":
        yield from [difference, *result["caveats"]]
        yield "A verdict needs seeds: one run of a network may be luck. Give each `seeds: 3`."
        return
    yield f"{difference} (95% interval {result['low']:+.4f} to {result['high']:+.4f})"
    yield from result["caveats"]
    yield f"{b} is {verdict} {'of' if verdict == 'within noise' else 'than'} {a}."
    yield f"A true difference of {result['detectable']:.4f} would be found four times in five."


def size(as_json: bool = False, **options: Any) -> None:
    """Count parameters, training FLOPs and cache bytes, or size a model for a budget.

    example: lmlab size --layers 12 --width 768 --context 1024 --vocab 50257"""
    if not options.keys() & {"budget", "tokens_per_parameter"}:
        _show(api.size(**options), as_json)
    elif options.keys() - {"tokens_per_parameter"} == {"budget"}:
        _show(api.optimal_size(**options), as_json)
    else:
        raise LabError("--tokens-per-parameter needs --budget, which takes no model or shape")


def export(model: str, path: str, extend: Any = None, with_text: bool = False) -> None:
    """Write a network as a Hugging Face folder or as OUT.gguf, or Kneser-Ney as an ARPA file.

    example: lmlab export kn6 kn6.arpa"""
    api.load(model, extend).export(path, with_text)


COMMANDS: list[Callable[..., None]] = [
    *(init, train, upgrade, repro, try_, worker, check, status),
    *(sample, score, pairs, compare, size, export),
]


def parsed(arguments: list[str]) -> dict[str, Any]:
    handlers = {command.__name__.removesuffix("_"): command for command in COMMANDS}
    options = vars(parser(handlers).parse_args(arguments))
    for repeatable in ("include", "field"):
        if len(options.get(repeatable, [])) == 1:
            [options[repeatable]] = options[repeatable]
    return options


def _belongs_to_lab(command: str) -> bool:
    """Whether this folder is a lab with a source of its own that has this command."""
    own = Path("src/lmlab/cli.py")
    is_lab = all(path.exists() for path in (own, Path(".dvc"), Path("dvc.yaml")))
    is_model = Path("model.safetensors").exists()  # which never runs code, whatever it holds
    if not is_lab or is_model or own.samefile(__file__) or command in ("init", "upgrade"):
        return False
    return bool(re.search(f"def {re.escape(command)}_?\\(".encode(), own.read_bytes()))


def main() -> None:
    # A lab's models may need options that only its source has, and its params may be of its age.
    if sys.argv[1:] and _belongs_to_lab(sys.argv[1]):
        for module in [name for name in sys.modules if name.partition(".")[0] == "lmlab"]:
            del sys.modules[module]
        sys.path.insert(0, str(Path("src").resolve()))
        return import_module("lmlab.cli").main()
    options = parsed(sys.argv[1:])
    interrupt_on_request()
    end_quietly()
    with plain_errors():
        options.pop("run")(**options)


if __name__ == "__main__":
    main()
