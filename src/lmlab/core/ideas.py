"""An idea: a file of plain PyTorch, with the neighbours that it imports.

It is read once and run from memory, so it cannot change under a run, and it can be sent elsewhere.
"""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

from lmlab.core.errors import Aborted, Failure, LabError, is_out_of_memory
from lmlab.core.files import regular
from lmlab.core.params import Json, Params, parse

# What an idea may define, and how many arguments lmlab gives each. Any others are its settings.
FUNCTIONS = {"edit": 1, "model": 2, "optimizer": 2, "schedule": 1, "train": 4}
MAIN = "__idea__"  # the file's name as a module, so that it hides no other
MAX_FILES, MAX_BYTES = 1000, 10_000_000


class Source(NamedTuple):
    path: Path
    text: bytes

    def parsed(self) -> ast.Module:
        try:
            return ast.parse(self.text, str(self.path))
        except SyntaxError as error:
            where = f"{self.path}, line {error.lineno or 1}"
            raise Failure(f"{where}: SyntaxError: {error.msg}") from None


def _imports(name: str, source: Source) -> Iterator[str]:
    """Each name that may be a module that this one imports, with the packages around it."""
    package = name.split(".") if source.path.name == "__init__.py" else name.split(".")[:-1]
    for node in ast.walk(source.parsed()):
        if isinstance(node, ast.Import | ast.ImportFrom):
            around = package[: len(package) + 1 - level] if (level := _level(node)) else []
            for alias in node.names:
                parts = [*around, getattr(node, "module", None), alias.name]
                words = ".".join(filter(None, parts)).split(".")
                yield from (".".join(words[: n + 1]) for n in range(len(words)))


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a module binds when it is imported, but for other modules."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.ImportFrom):
        yield from (alias.asname or alias.name for alias in node.names)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not (isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)):
        yield from (*_bound(child) for child in ast.iter_child_nodes(node))


def _level(node: ast.AST) -> int:
    return getattr(node, "level", 0)


def _locate(name: str, folders: list[Path]) -> Path | None:
    if name.partition(".")[0] in sys.stdlib_module_names:
        return None
    stems = [folder.joinpath(*name.split(".")) for folder in folders]
    files = (*(stem / "__init__.py", Path(f"{stem}.py")) for stem in stems)
    return next(filter(Path.is_file, files), None)


def require_python_file(path: Path) -> None:
    if not path.is_file() or path.suffix.lower() != ".py":
        raise Failure(f"{path} is not a Python file" if path.exists() else f"{path} is missing")


@dataclass(frozen=True)
class Idea:
    sources: dict[str, Source]  # by the module's name

    @classmethod
    def read(cls, path: Path) -> Self:
        """Its neighbours lie beside it, or in the working folder. None of it is run."""
        require_python_file(path)
        sources, todo = {}, {MAIN: path}
        while todo:
            name, file = todo.popitem()
            sources[name] = Source(file, regular(file, MAX_BYTES).read_bytes())
            if len(sources) > MAX_FILES:
                raise Failure(f"{path} imports more than the limit of {MAX_FILES:,} neighbours")
            for imported in sorted(set(_imports(name, sources[name])) - sources.keys()):
                found = _locate(imported, [path.parent, Path()])
                todo |= {imported: found} if found and not found.samefile(path) else {}
        return cls(dict(sorted(sources.items())))._checked()

    def _checked(self) -> Self:
        defined = self.functions.keys()
        if others := {*_bound(self.sources[MAIN].parsed())} & (FUNCTIONS.keys() - defined):
            raise Failure(f"{self.path}: define {min(others)} by a top-level def, or rename it")
        if not defined:
            raise Failure(f"{self.path} defines none of {', '.join(FUNCTIONS)}")
        if unused := defined & {"edit", "optimizer", "schedule"} if "train" in defined else None:
            raise Failure(f"{self.path} has its own train, so nothing would call its {min(unused)}")
        if defined >= {"edit", "model"}:
            raise Failure(f"{self.path} has its own model, so there is no network for its edit")
        return self

    @property
    def path(self) -> Path:
        return self.sources[MAIN].path

    @cached_property
    def digest(self) -> str:
        """Of the contents, wherever the files lie."""
        contents = [(name, source.text) for name, source in self.sources.items()]
        return sha256(repr(contents).encode()).hexdigest()

    @cached_property
    def functions(self) -> dict[str, set[str]]:
        """Those that it defines at its top level, each with the names of its settings."""
        found: dict[str, set[str]] = {}
        for node in self.sources[MAIN].parsed().body:
            if isinstance(node, ast.FunctionDef) and node.name in FUNCTIONS:
                later = [*node.args.posonlyargs, *node.args.args][FUNCTIONS[node.name] :]
                found[node.name] = {each.arg for each in later + node.args.kwonlyargs}
        return found

    @property
    def changes_network(self) -> bool:
        """If not, what it trains is an ordinary network, which loads without it."""
        return bool(self.functions.keys() & {"edit", "model", "train"})

    def call(self, function: str, settings: Json, *arguments: Any) -> Any:
        """Only while it is `running`."""
        own = {key: value for key, value in settings.items() if key in self.functions[function]}
        return getattr(import_module(MAIN), function)(*arguments, **own)

    @contextmanager
    def running(self, afresh: bool = False) -> Iterator[None]:
        """Its modules can be imported, and whatever goes wrong is a `Failure` at its own line.

        If `afresh`, they are run anew, so that their globals keep nothing of an earlier run.
        """
        importer = _importer(tuple(self.sources.items()))
        if afresh:
            importer.modules.clear()
        try:
            with importer.installed():
                yield
        except LabError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            where = self.blame([(frame.filename, frame.lineno or 0) for frame in frames])
            reason = " ".join(traceback.format_exception_only(error)[0].split())[:300]
            outside = isinstance(error, ImportError | OSError) or is_out_of_memory(error)
            raise (Aborted if outside else Failure)(f"{reason} ({where})") from error

    def blame(self, frames: list[tuple[str, int]]) -> str:
        """The last of these files and lines that is the user's own."""
        own = {str(source.path): source for source in self.sources.values()}
        for file, number in reversed(frames):
            if file in own:
                line = decode_source(own[file].text).split("\n")[number - 1]
                return f"{file}, line {number}: {line.strip()}"
        return f"in running {self.path}"


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Two ideas may each have a `helpers.py`, so an idea's modules are known only as it runs."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self.sources, self.modules = sources, dict[str, ModuleType]()
        self.folders = {
            *(name.rsplit(".", n)[0] for n in range(name.count(".") + 1)) for name in sources
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.sources:
            return spec_from_loader(name, self)  # type: ignore[arg-type]
        return ModuleSpec(name, None, is_package=True) if name in self.folders else None

    def get_filename(self, name: str) -> str:
        return str(self.sources[name].path)

    def get_data(self, path: str) -> bytes:
        return next(source.text for source in self.sources.values() if str(source.path) == path)

    @contextmanager
    def installed(self) -> Iterator[None]:
        hidden = {name: sys.modules.pop(name) for name in self.folders if name in sys.modules}
        sys.modules |= self.modules
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self.modules = {n: sys.modules.pop(n) for n in self.folders if n in sys.modules}
            sys.modules |= hidden


@cache
def _importer(sources: tuple[tuple[str, Source], ...]) -> _Importer:
    return _Importer(dict(sources))


def idea_path(params: Params, name: str) -> Path | None:
    """Of a network, from its entry or its recipe."""
    own = params.get(where := f"networks.{name}", Json)
    entry = params.recipe(parse(str, own.get("recipe"), f"{where}.recipe")) | own
    path = parse(str | None, entry.get("idea"), f"{where}.idea")
    return Path(path) if path else None


def named_in_lab(digest: str, path: str) -> Idea:
    """The idea of a stored model. A model folder alone never runs code: params must name it."""
    if Path("params.yaml").exists() and not Path("model.safetensors").exists():
        params = Params()
        for name in params.names("networks"):
            with suppress(LabError):
                if (named := idea_path(params, name)) and (
                    idea := Idea.read(named)
                ).digest == digest:
                    return idea
    raise LabError(
        f"this model needs the code of the idea {path!r} as it was trained, and no network in "
        "params.yaml names such a file; if you have it and trust it, give it as --idea"
    )
