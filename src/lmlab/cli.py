"""The `lmlab` command."""

import json
import re
import sys
from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from lmlab import api
from lmlab.core.errors import LabError, plain_errors
lazy from lmlab.lab.overrides import parse_changes, repeating
lazy from lmlab.lab.train import default_recipe
lazy from lmlab.lab.trying.printing import describe

MODEL = "a name from params.yaml, a model folder, or hf:OWNER/NAME"
CLUSTER = "send the runs to the Dask scheduler at this address"


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def extension(text: str) -> dict[str, Any]:
    method, factor, *beta = text.split(":")
    return {"method": method, "factor": int(factor)} | ({"beta": float(*beta)} if beta else {})


def numbers(text: str) -> list[float]:
    return [float(each) for each in text.split(",")]


def _show(result: Mapping[str, Any], as_json: bool) -> None:
    numbers = (
        f"{k:15} {v:,}" if isinstance(v, int) else f"{k:15} {v:,.4f}" for k, v in result.items()
    )
    print(json.dumps(result) if as_json else "\n".join(numbers))


def init(folder: str, **options: Any) -> None:
    """Make a new lab, with its own pipeline, params and source.

    example: lmlab init alice --text alice.txt"""
    if len(options.get("include", [])) == 1:
        [options["include"]] = options["include"]
    api.init(folder, **options)
    print(f"Made a lab in {folder}. In it, run `lmlab repro fast` for a first result.")


def train(text: list[str], out: str, changes: Sequence[str] = (), **options: Any) -> None:
    """Train a model on your text, or fine-tune one, with no lab.

    example: lmlab train alice.txt --out alice --set train.steps=100"""
    reading = options.keys() & {"encoding", "field", "separator", "include", "valid"}
    settings = parse_changes([*changes], corpus={key: options.pop(key) for key in reading})
    model = api.train(text, out, **options, **settings)
    print(f"{model.describe()}\nThe model is in {out}.")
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
    """Measure a model's loss on a text file.

    example: lmlab score fast README.md --html surprise.html"""
    _show(_load(options).score(**options).to_json(), as_json)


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


def export(model: str, path: str, extend: Any = None) -> None:
    """Write a network as a Hugging Face folder or as OUT.gguf, or Kneser-Ney as an ARPA file.

    example: lmlab export kn6 kn6.arpa"""
    api.load(model, extend).export(path)


def parser() -> Parser:
    root = Parser(prog="lmlab", description="A reproducible lab for small language models.")
    commands = root.add_subparsers(metavar="COMMAND", required=True)

    def command(run: Callable[..., None], *shared: str) -> Callable[..., Any]:
        summary, _, example = (run.__doc__ or "").partition("\n\n")
        own = commands.add_parser(
            run.__name__.removesuffix("_"),
            help=summary,
            description=summary,
            epilog=example.strip(),
            argument_default=SUPPRESS,  # the defaults are the API's
            formatter_class=RawDescriptionHelpFormatter,
        )
        own.set_defaults(run=run)
        if "model" in shared:
            own.add_argument("model", metavar="MODEL", help=MODEL)
            extend = (
                "lengthen a RoPE model's context by none, linear, ntk, yarn or window, as in yarn:4"
            )
            own.add_argument(
                "--extend", type=extension, metavar="METHOD:FACTOR[:BETA]", help=extend
            )
        if "precision" in shared:
            precision = "of a network's matrix products (default fp32)"
            own.add_argument("--precision", choices=["fp32", "bf16"], help=precision)
            idea = (
                "run this file, which the network was trained with, if params.yaml does not name it"
            )
            own.add_argument("--idea", metavar="FILE", help=idea)
        if "encoding" in shared:
            own.add_argument("--encoding", help="of the text (default utf-8)")
            own.add_argument("--field", metavar="NAME", help="a table's column of text")
            own.add_argument("--separator", metavar="TEXT", help="what parts a file into documents")
        if "json" in shared:
            own.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
        return own.add_argument

    add = command(init, "encoding")
    add("folder", metavar="DIR", help="a new or empty folder")
    add("--text", nargs="+", metavar="PATH", help="files or folders (default: Tiny Shakespeare)")
    add("--profile", choices=["default", "minimal", "demo", "gpu", "ptb", "pretrained"])
    add("--valid", metavar="PATH", help="a validation text, to use as it is")
    add("--test", metavar="PATH", help="a test text, to use as it is")
    add("--include", metavar="GLOB", action="append", help="the files to read; may be repeated")

    add = command(train, "encoding")
    add("text", nargs="+", metavar="TEXT", help="files or folders")
    add("--out", required=True, metavar="DIR", help="a new or empty folder for the model")
    add("--recipe", metavar="NAME", help="such as fast (the default), best, llama or kn6")
    add("--from", dest="init_from", metavar="MODEL", help=f"start from {MODEL}")
    add("--minutes", type=float, metavar="N", help="take as many steps as fit in this time")
    change = "change a param, as in net.width=128; may be repeated"
    add("-S", "--set", dest="changes", action="append", metavar="KEY=VALUE", help=change)
    add("--params", metavar="FILE", help="take the recipes from this params.yaml")
    add("--valid", metavar="PATH", help="a validation text, to use as it is")
    add("--include", metavar="GLOB", help="the files of a folder to read")

    command(upgrade)

    add = command(repro)
    add("targets", nargs="*", metavar="NAME", help="comparisons, models or stages (default: all)")
    add("-j", "--jobs", type=int, help="stages at once (default: as many as there are cores for)")
    add("--cluster", metavar="ADDRESS", help=CLUSTER)

    add = command(try_, "json")
    add("ideas", nargs="+", metavar="IDEA.py")
    add("--recipe", metavar="NAME", help="that the ideas change (default study)")
    add("--against", metavar="NAME", help="a model or an earlier idea (default: the recipe)")
    add(
        "--margin", type=float, metavar="X", help="the least difference that matters (default 0.02)"
    )
    add("--max-seeds", type=int, metavar="N", help="the most to spend on a side (default 20)")
    add("--scale", type=numbers, metavar="1,4", help="run at these multiples of the steps")
    add("--confirm", action="store_true", help="judge afresh: new seeds, the text's other half")
    change = "change a param of both sides, or the idea's own, as in settings.size=5"
    add("-S", "--set", dest="changes", action="append", metavar="KEY=VALUE", help=change)
    add("--timeout", type=float, metavar="S", help="seconds that an idea may stall (default 60)")
    add("-j", "--jobs", type=int, help="runs at once (default: as many as there are cores for)")
    add("--cluster", metavar="ADDRESS", help=CLUSTER)

    add = command(worker)
    add("address", metavar="ADDRESS", help="of the scheduler, as in tls://host:8786")
    add("-j", "--jobs", type=int, help="runs at once (default: as many as there are cores for)")
    add("--host", help="listen here; without TLS, whoever can reach it can run code")

    add = command(check)
    add("--partial", action="store_true", help="check data/ for the stages that are up to date")

    add = command(status)
    add("--clean", action="store_true", help="first delete what was left behind")

    add = command(sample, "model", "precision")
    add("--prompt", help="text to continue")
    add("--max-tokens", type=int, help="how many to add (default 500)")
    add("--temperature", type=float, help="0 is greedy (default 1)")
    add("--top-k", type=int, help="keep the k likeliest tokens")
    add("--top-p", type=float, help="keep the fewest tokens whose mass reaches p")
    add("--min-p", type=float, help="keep tokens with this share of the top probability")
    add("--beams", type=int, help="search with this many beams in place of sampling")
    add("--stop", action="append", metavar="TEXT", help="end before this, or <|endoftext|>")
    add("--seed", type=int, help="default 0")
    add("--no-cache", dest="cache", action="store_false", help="recompute the window each step")

    add = command(score, "model", "precision", "encoding", "json")
    add("file", metavar="FILE")
    add("--tokens", metavar="OUT.parquet", help="write a row for each token")
    add("--html", metavar="OUT.html", help="write a page that shades tokens by surprise")

    add = command(compare, "encoding", "json")
    for side in "ab":
        add(side, metavar=side.upper(), help="NAME, or NAME@REVISION of git or a DVC experiment")
    add("--text", metavar="FILE", help="score both on this file; they may then be folders")

    add = command(size, "json")
    add("model", nargs="?", metavar="MODEL", help="a network in params.yaml, or hf:OWNER/NAME")
    for flag in ("layers", "width", "context", "vocab", "heads", "kv-heads", "experts", "top-k"):
        add(f"--{flag}", type=int, metavar="N", help="of a GPT-2-style shape")
    add("--tokens", type=float, help="trained on (default: the model's, or 20 a parameter)")
    add("--bits", type=int, help="of each cached number (default 32)")
    add("--budget", type=float, metavar="FLOPS", help="give the compute-optimal size")
    add("--tokens-per-parameter", type=float, metavar="N", help="for --budget (default 20)")

    add = command(export, "model")
    add("path", metavar="OUT", help="the file or folder to make")
    return root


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
    options = vars(parser().parse_args())
    with plain_errors():
        options.pop("run")(**options)


if __name__ == "__main__":
    main()
