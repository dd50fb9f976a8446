"""The commands' arguments and flags."""

from argparse import SUPPRESS, ArgumentParser, HelpFormatter, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

MODEL = "a name from params.yaml, a model folder, or hf:OWNER/NAME"
CLUSTER = "send the runs to the Dask scheduler at this address"
END = "score the end of each row too, so that a text that is cut short pays for it"
INTRODUCTION = """example: lmlab train book.txt --out mine
         lmlab sample mine --prompt "The "

A reproducible lab for small language models. `lmlab COMMAND --help` tells more."""


class Parser(ArgumentParser):
    def format_help(self, formatter: HelpFormatter | None = None) -> str:
        """The description, which starts with an example, comes before the usage."""
        text = super().format_help(formatter)
        usage, description = self.format_usage(), f"{self.description}\n"
        return text.replace(f"{usage}\n{description}", f"{description}\n{usage}")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def extension(text: str) -> dict[str, Any]:
    method, factor, *beta = text.split(":")
    return {"method": method, "factor": int(factor)} | ({"beta": float(*beta)} if beta else {})


def numbers(text: str) -> list[float]:
    return [float(each) for each in text.split(",")]


def parser(handlers: Mapping[str, Callable[..., None]]) -> Parser:
    """Each handler's docstring is its help."""
    root = Parser("lmlab", description=INTRODUCTION, formatter_class=RawDescriptionHelpFormatter)
    commands = root.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, *shared: str) -> Callable[..., Any]:
        run = handlers[name]
        summary, _, example = (run.__doc__ or "").partition("\n\n")
        own = commands.add_parser(
            name,
            help=summary,
            description=f"{example}\n\n{summary}",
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
        if "documents" in shared:
            field = "a table's column of text, as in text or doc.text; may be repeated"
            own.add_argument("--field", action="append", metavar="NAME", help=field)
            own.add_argument("--separator", metavar="TEXT", help="what parts a file into documents")
        if "json" in shared:
            own.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
        return own.add_argument

    add = command("init", "encoding", "documents")
    add("folder", metavar="DIR", help="a new or empty folder")
    add("--text", nargs="+", metavar="PATH", help="files or folders (default: Tiny Shakespeare)")
    add("--profile", choices=["default", "minimal", "demo", "gpu", "ptb", "pretrained"])
    add("--valid", metavar="PATH", help="a validation text, to use as it is")
    add("--test", metavar="PATH", help="a test text, to use as it is")
    add("--include", metavar="GLOB", action="append", help="the files to read; may be repeated")

    add = command("train", "encoding", "documents")
    add("text", nargs="+", metavar="TEXT", help="files or folders")
    add("--out", required=True, metavar="DIR", help="a new or empty folder for the model")
    recipe = "fast (default), best, llama or kn6; to filter texts, sentences, which does not adapt"
    add("--recipe", metavar="NAME", help=recipe)
    add("--from", dest="init_from", metavar="MODEL", help=f"start from {MODEL}")
    add("--minutes", type=float, metavar="N", help="take as many steps as fit in this time")
    change = "change a param, as in net.width=128; may be repeated"
    add("-S", "--set", dest="changes", action="append", metavar="KEY=VALUE", help=change)
    add("--params", metavar="FILE", help="take the recipes from this params.yaml")
    add("--valid", metavar="PATH", help="a validation text, to use as it is")
    add("--test", metavar="PATH", help="a test text, to use as it is")
    add("--include", metavar="GLOB", action="append", help="the files to read; may be repeated")

    command("upgrade")

    add = command("repro")
    add("targets", nargs="*", metavar="NAME", help="comparisons, models or stages (default: all)")
    add("-j", "--jobs", type=int, help="stages at once (default: as many as there are cores for)")
    add("--cluster", metavar="ADDRESS", help=CLUSTER)

    add = command("try", "json")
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

    add = command("worker")
    add("address", metavar="ADDRESS", help="of the scheduler, as in tls://host:8786")
    add("-j", "--jobs", type=int, help="runs at once (default: as many as there are cores for)")
    add("--host", help="listen here; without TLS, whoever can reach it can run code")

    add = command("check")
    add("--partial", action="store_true", help="check data/ for the stages that are up to date")

    add = command("status")
    add("--clean", action="store_true", help="first delete what was left behind")

    add = command("sample", "model", "precision")
    add("--prompt", help="text to continue")
    add("--max-tokens", type=int, help="how many to add (default 500)")
    add("--temperature", type=float, help="0 is greedy (default 0.8, or 1 beside a filter)")
    add("--top-k", type=int, help="keep the k likeliest tokens")
    add("--top-p", type=float, help="keep the fewest tokens whose mass reaches p")
    add("--min-p", type=float, help="keep tokens with this share of the top probability")
    add("--beams", type=int, help="search with this many beams in place of sampling")
    add("--stop", action="append", metavar="TEXT", help="end before this, or <|endoftext|>")
    add("--seed", type=int, help="default 0")
    add("--no-cache", dest="cache", action="store_false", help="recompute the window each step")

    add = command("score", "model", "precision", "encoding", "documents", "json")
    add("file", metavar="FILE")
    add("--rows", metavar="OUT", help="write each row's score: .csv, .jsonl or .parquet")
    add("--words", metavar="OUT", help="write each word's surprisal: .csv, .jsonl or .parquet")
    add("--end", action="store_true", help=END)
    add("--stream", action="store_true", help="read the rows as one text, each after the last")
    add("--tokens", metavar="OUT.parquet", help="write a row for each token")
    add("--html", metavar="OUT.html", help="write a page that shades tokens by surprise")

    add = command("pairs", "model", "precision", "encoding", "json")
    add("file", metavar="FILE", help="a table with sentence_good and sentence_bad")
    add("--end", action="store_true", help=END)

    add = command("compare", "encoding", "documents", "json")
    for side in "ab":
        add(side, metavar=side.upper(), help="NAME, or NAME@REVISION of git or a DVC experiment")
    add("--text", metavar="FILE", help="score both on this file; they may then be folders")

    add = command("size", "json")
    add("model", nargs="?", metavar="MODEL", help="a network in params.yaml, or hf:OWNER/NAME")
    for flag in ("layers", "width", "context", "vocab", "heads", "kv-heads", "experts", "top-k"):
        add(f"--{flag}", type=int, metavar="N", help="of a GPT-2-style shape")
    add("--tokens", type=float, help="trained on (default: the model's, or 20 a parameter)")
    add("--bits", type=int, help="of each cached number (default 32)")
    add("--budget", type=float, metavar="FLOPS", help="give the compute-optimal size")
    add("--tokens-per-parameter", type=float, metavar="N", help="for --budget (default 20)")

    add = command("export", "model")
    add("path", metavar="OUT", help="the file or folder to make")
    add("--with-text", action="store_true", help="export a model that holds its training text")
    return root
