"""DVC's graph, hashes and caches. Every use of DVC's internals is in this file.

`dvc repro` hashes a folder, and parses params.yaml, again for each stage that lists it. Here each
is read once, and a stage's steps are apart, so that several stages can be under way at a time.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import networkx
from dvc.api import DVCFileSystem
from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo
from dvc.repo.reproduce import get_active_graph, plan_repro
from dvc.stage.cache import _can_hash, _get_stage_hash
from dvc.stage.run import get_executable, prepare_kwargs
from dvc.stage.serialize import to_lockfile, to_single_stage_lockfile
from dvc.utils.serialize import dumps_yaml, load_path
from dvc.utils.strictyaml import YAMLSyntaxError, YAMLValidationError
from dvc_data.hashfile.hash import hash_file
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.index import DataIndexDirError

from lmlab.core.errors import LabError
from lmlab.core.files import remove
from lmlab.core.folders import IDEA_LINKS, VALIDATED
from lmlab.core.params import Json, Params
from lmlab.lab.pipeline.lockfile import BUSY, LOCK, LockFile, repair
from lmlab.lab.stage.inputs import digest
from lmlab.lab.stage.record import Record
from lmlab.lab.stage.workspace import refuse_pipes

type Stage = Any  # DVC's own; other modules know a stage by its name


@contextmanager
def _repo() -> Iterator[Any]:
    logging.getLogger("dvc").setLevel(logging.ERROR)
    params = Params()  # DVC itself sets no limit on what it expands
    refuse_pipes(params)
    try:
        with Repo() as repo:
            yield repo
    except LockError:
        raise LabError(BUSY) from None
    except DvcException as error:
        reason = " ".join(f"{error} {error.__cause__ or ''}".split())
        if "cannot redefine" in reason:
            reason += "; delete a heading that has no entries left"
        if f"{LOCK}'" in reason:
            reason += "; `lmlab repro` mends a torn one"
        raise LabError(reason) from None


@contextmanager
def read_only() -> Iterator[Pipeline]:
    """The pipeline with no lock, so as not to be in the way of a run."""
    with _repo() as repo:
        yield Pipeline(repo)


@contextmanager
def locked() -> Iterator[Pipeline]:
    """The pipeline under DVC's lock, once what an interrupted run left is put right."""
    with _repo() as repo, repo.lock, repo.scm_context(quiet=True):
        repair(Path(repo.tmp_dir), Path(repo.stage_cache.cache_dir))
        if LOCK.exists() and not LOCK.read_bytes().endswith(b"\n"):  # though it may still parse
            LockFile([]).mend()
        try:
            pipeline = Pipeline(repo)
        except (YAMLSyntaxError, YAMLValidationError) as error:
            if Path(error.path) != LOCK:
                raise
            LockFile([]).mend()
            pipeline = Pipeline(repo)
        yield pipeline


def revision_reader(revision: str) -> Callable[[Path], bytes]:
    """Reads a file as a git revision or an experiment has it, from git or from the cache."""
    files = DVCFileSystem(".", rev=revision)

    def read(path: Path) -> bytes:
        try:
            return files.read_bytes(f"/{path.as_posix()}")
        except DataIndexDirError as error:  # it is in dvc.lock, and not in the cache
            raise FileNotFoundError from error
        except DvcException as error:
            raise LabError(f"cannot read {revision}: {error}") from None

    return read


class Pipeline:
    def __init__(self, repo: Any) -> None:
        self._repo = repo
        self._graph = get_active_graph(repo.index.graph)  # from a stage to those that it needs
        ordered = plan_repro(self._graph)
        self._stages: dict[str, Stage] = {stage.addressing: stage for stage in ordered}
        self.names = list(self._stages)  # in the order in which `dvc repro` runs them
        self._outs = {_path(out): out for stage in ordered if stage.cmd for out in stage.outs}
        self.followers = cache(self._followers)
        self.lock = LockFile(self.names)
        self.look_again()

    # The graph

    def needs(self, name: str) -> set[str]:
        return {stage.addressing for stage in self._graph[self._stages[name]]}

    def _followers(self, name: str) -> int:
        return len(networkx.ancestors(self._graph, self._stages[name]))

    def leading_to(self, targets: Sequence[str]) -> list[str]:
        """The stages that these targets of `dvc repro` need, themselves included; or all."""
        ends = [stage for target in targets for stage in self._repo.stage.collect(target)]
        wanted = {stage.addressing for stage in plan_repro(self._graph, ends)}
        return [name for name in self.names if name in wanted]

    def outputs(self, name: str) -> list[Path]:
        return [_path(out) for out in self._stages[name].outs]

    def inputs(self, name: str) -> list[Path]:
        return [_path(dep) for dep in self._stages[name].deps]

    # Hashes and the cache

    def _md5(self, file: Path) -> str:
        """DVC reads the file only if its size or its time has changed."""
        _, hash_info = hash_file(str(file.absolute()), self._repo.fs, "md5", self._repo.state)
        return str(hash_info.value)

    def is_cached(self, file: Path) -> bool:
        return self._repo.cache.local.exists(self.md5(file))

    def cache(self, file: Path) -> None:
        self._repo.cache.local.add(str(file.absolute()), self._repo.fs, self.md5(file))

    # What has changed

    def look_again(self) -> None:
        """Forget the hashes, as files may have been written since."""
        self._hashed: dict[str, tuple[Any, Any]] = {}
        self._parsed = cache(partial(load_path, fs=self._repo.fs))
        self.md5, self.params = cache(self._md5), cache(Params)

    def _now(self, dep: Any) -> tuple[Any, Any]:
        """The size and the hash of a dep as it stands, or the values of its params."""
        if not dep.exists:
            return None, None
        if isinstance(dep, ParamsDependency):
            return dep.meta, HashInfo(dep.PARAM_PARAMS, self._values(dep))
        dep.update_legacy_hash_name(force=True)  # DVC takes a dep new to its lock for DVC 2's
        if dep.fs_path not in self._hashed:
            self._hashed[dep.fs_path] = dep._get_hash_meta()
        return self._hashed[dep.fs_path]

    def _values(self, dep: Any) -> Any:
        tree, values = self._parsed(dep.fs_path), {}
        for key in dep.params:
            with suppress(LookupError, TypeError, ValueError):
                values[key] = _dig(tree, key)
        return values if dep.params else tree

    def _changed_deps(self, stage: Stage) -> list[Any]:
        if stage.frozen:
            return []
        if not stage.cmd:  # the source of a `dvc import`
            return [dep for dep in stage.deps if dep.status()]
        return [dep for dep in stage.deps if self._now(dep)[1] != dep.hash_info]

    def _has_new_inputs(self, stage: Stage, allow_missing: bool = False) -> bool:
        always = not stage.frozen and (stage.always_changed or stage.is_callback)
        deps = self._changed_deps(stage)
        changed = [dep for dep in deps if not (allow_missing and self._is_just_absent(dep, stage))]
        return bool(always or stage.changed_stage() or changed)

    def _is_just_absent(self, dep: Any, stage: Stage) -> bool:
        """Whether it lacks only cached outputs of other stages, which are as this one read them."""
        made = [out for each in self._graph[stage] for out in each.outs if out.use_cache]
        sources = [out for out in made if dep.fs.overlaps(dep.fs_path, out.fs_path)]
        if all(out.exists for out in sources):
            return False
        return all(out.hash_info == dep.hash_info for out in sources if out.fs_path == dep.fs_path)

    def differs_from_record(self, name: str) -> bool:
        """Whether the stage's outputs were made from other params or files than the lab's."""
        if self._stages[name].frozen:
            return False

        def now(path: Path) -> str | None:
            # An output's own stage answers for its being as dvc.lock says, or absent.
            in_lock = self._outs[path].hash_info.value if path in self._outs else None
            return in_lock or digest(path, self.md5)

        return bool(Record.among(self.outputs(name)).differences(self.params(), now))

    def is_stale(self, name: str, allow_missing: bool = False) -> bool:
        """Whether `dvc repro` would run or restore the stage, or its record differs from the lab.

        With `allow_missing`, what git does not hold may be absent, as in a fresh clone.
        """
        stage = self._stages[name]

        def has_changed(out: Any) -> bool:
            if not allow_missing:
                return bool(out.status())
            in_git = not out.use_cache and _path(out) not in (VALIDATED, IDEA_LINKS)
            return not out.hash_info or ((in_git or out.exists) and bool(out.workspace_status()))

        if self._has_new_inputs(stage, allow_missing) or any(map(has_changed, stage.outs)):
            return True
        return self.differs_from_record(name)

    # Running a stage: `begin`, then `restore` or its `commands`, then `commit`

    def begin(self, name: str) -> bool:
        """Note the inputs and clear the outputs. False if DVC has done all that there is to do."""
        stage = self._stages[name]
        if stage.frozen or not stage.cmd:
            stage.reproduce()
            self._write_down(stage)
            return False
        for out in stage.outs:
            _refuse_to_delete_additions(out)
        if self._has_new_inputs(stage):
            for out in stage.outs:
                out.clear()  # what dvc.lock says of them no longer holds
        for dep in stage.deps:
            meta, hash_info = self._now(dep)
            keys = set(dep.params) if isinstance(dep, ParamsDependency) else set()
            if hash_info is None or keys.difference(hash_info.value):
                dep.save()  # which raises DVC's own error
            dep.meta, dep.hash_info = meta, hash_info
            dep.get_hash = partial(getattr, dep, "hash_info")  # or the run cache hashes it anew
        self.clear(name)
        return True

    def clear(self, name: str) -> None:
        for out in self._stages[name].outs:
            if out.persist:
                out.unprotect()
            else:
                out.remove()

    def restore(self, name: str) -> bool:
        """Take the outputs from the cache, if it knows of a run with these inputs."""
        stage, runs = self._stages[name], self._repo.stage_cache
        if not _can_hash(stage):
            return False
        in_lock = all(out.hash_info for out in stage.outs) and to_single_stage_lockfile(stage)
        for entry in filter(None, [in_lock, runs._load(stage)]):
            cached = runs._create_stage(entry, wdir=stage.wdir)
            if cached.outs_cached():
                for out in cached.outs:
                    out.checkout(force=True)
                return True
        return False

    def forget(self, name: str) -> None:
        """Drop what the run cache has under these inputs, as it was made from others."""
        stage, runs = self._stages[name], self._repo.stage_cache
        remove(Path(runs._get_cache_dir(_get_stage_hash(stage))))

    def commands(self, name: str) -> tuple[list[str], Json]:
        """Lines for the shell, and the options of `Popen` that DVC would run each with."""
        stage = self._stages[name]
        lines = stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines()
        options = prepare_kwargs(stage) | {"shell": True, "executable": get_executable()}
        return list(lines), options

    def edited(self, name: str) -> list[str]:
        """The inputs that have changed since `begin`."""
        return [dep.def_path for dep in self._changed_deps(self._stages[name])]

    def commit(self, name: str) -> None:
        """Put the outputs into the cache, and then the stage into the run cache and dvc.lock."""
        stage = self._stages[name]
        stage.save_outs()
        for out in stage.outs:
            out.commit()
        if all(out.use_cache or out.is_metric or out.is_plot for out in stage.outs):
            self._repo.stage_cache.save(stage)
        self._write_down(stage)

    def _write_down(self, stage: Stage) -> None:
        for out in stage.outs:  # a dep on them, or on a folder around them, has changed
            for path in [path for path in self._hashed if out.fs.overlaps(path, out.fs_path)]:
                del self._hashed[path]
        self.md5.cache_clear()
        if stage.relpath == "dvc.yaml":
            self.lock.put(stage.name, dumps_yaml({"stages": to_lockfile(stage)}))
        else:
            stage.dump(update_pipeline=False)


def _path(entry: Any) -> Path:
    return Path(entry.fs.relpath(entry.fs_path))


def _dig(tree: Any, key: str) -> Any:
    for part in key.split("."):
        tree = tree[int(part) if isinstance(tree, list) else part]
    return tree


def _refuse_to_delete_additions(out: Any) -> None:
    """A folder that has all that its stage wrote, and more, holds files of the user's."""
    if out.use_cache and not out.persist and out.isdir() and (written := out.get_obj()):
        _, _, now = out._build(out.cache, out.fs_path, out.fs, "md5", ignore=out.dvcignore)
        made, held = ({(key, md5.value) for key, _, md5 in tree} for tree in (written, now))
        if held > made:
            added = _path(out).joinpath(*min(held - made)[0])
            raise LabError(f"{added} would be deleted with the stage's output; move it elsewhere")
