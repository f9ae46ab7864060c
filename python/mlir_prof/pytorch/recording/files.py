"""Keeps a script, whose weights are not real, from changing the user's files.

What Python writes goes to a scratch folder, where the script finds it again, and what it removes
is only hidden from it. Where the kernel has Landlock, it refuses all other writes.
"""

import builtins
import contextlib
import ctypes
import functools
import importlib
import importlib.util
import inspect
import io
import os
import shutil
import stat
import struct
import tempfile
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch

from .. import internals
from .recorder import Recorder, RecordingError

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# A file that is opened to be changed starts as a copy, up to this size.
MOST_COPIED_BYTES = 1 << 28
_stat = os.stat


def _list_download_caches() -> list[Path]:
    """A script may fetch its model or its data, and should not have to do so twice.

    The cache of processed data sets is not among them, since a model may have made its columns.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("HF_HOME") or cache / "huggingface")
    folders = [Path(os.environ.get("HF_HUB_CACHE") or home / "hub"), home / "xet"]
    for folder in folders if importlib.util.find_spec("huggingface_hub") else ():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    return [each.resolve() for each in folders if each.is_dir()]


def _deny_writes(allowed: list[Path]) -> None:
    create, add_rule, restrict, no_new_privileges = 444, 445, 446, 38
    libc = ctypes.CDLL(None)
    if (version := libc.syscall(create, None, 0, 1)) < 1:
        return
    # Writing, removing and making files; then moving them between folders, and truncating them.
    rights = 0x1FF2 | (version > 1) << 13 | (version > 2) << 14
    rules = libc.syscall(create, struct.pack("Q", rights), 8, 0)
    for folder in filter(Path.is_dir, allowed):
        handle = os.open(folder, os.O_PATH)
        libc.syscall(add_rule, rules, 1, struct.pack("=Qi", rights, handle), 0)
        os.close(handle)
    libc.prctl(no_new_privileges, 1, 0, 0, 0)
    libc.syscall(restrict, rules, 0)
    os.close(rules)


def _find_mode(path: str) -> int | None:
    try:
        return _stat(path).st_mode
    except (OSError, ValueError):
        return None


class _Entries(contextlib.nullcontext[Any]):
    """As `os.scandir` returns them."""

    def __init__(self, entries: Iterable[Any]) -> None:
        super().__init__(self)
        self._entries = iter(entries)

    def __iter__(self) -> "_Entries":
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def close(self) -> None:
        pass


class _Overlay:
    def __init__(self, folder: Path, exempt: list[Path]) -> None:
        self._folder = str(folder)
        self._exempt = tuple(f"{each}/" for each in exempt)
        self._removed: set[str] = set()

    def _find_twin(self, path: Any, options: dict[str, Any]) -> str | None:
        """None for a path that may really be written."""
        if isinstance(path, int) or path is None or options.get("dir_fd") is not None:
            return None
        whole = os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (resolving would call stat)
        # A download cache's snapshots are links to its files, and look like any model's folder.
        is_own = whole.startswith(self._folder)
        is_saved = options.get("saves") and "/snapshots/" in whole and not is_own
        is_exempt = f"{whole}/".startswith(self._exempt) and not is_saved
        return None if is_exempt else self._folder + whole

    def to_read(self, path: Any, options: dict[str, Any]) -> Any:
        twin = self._find_twin(path, options)
        if twin and self._is_removed(path):
            return twin
        mode = twin and _find_mode(twin)
        return path if not mode or (stat.S_ISDIR(mode) and _find_mode(path)) else twin

    def to_write(self, path: Any, options: dict[str, Any], *, keeps_contents: bool = False) -> Any:
        twin = self._find_twin(path, options)
        # The script's own link may lead to a real file.
        if twin and options.get("saves") and Path(twin).is_symlink():
            return self.to_write(os.path.realpath(twin), options, keeps_contents=keeps_contents)
        mode = _find_mode(path) if twin else None
        if not twin or (mode and not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)):
            return path
        Path(twin).parent.mkdir(parents=True, exist_ok=True)
        is_fresh = not _find_mode(twin) and not self._is_removed(path)
        if keeps_contents and mode and stat.S_ISREG(mode) and is_fresh:
            if _stat(path).st_size > MOST_COPIED_BYTES:
                raise RecordingError(
                    f"the script opens '{path}' to change it, and prof copies only files of up to"
                    f" {MOST_COPIED_BYTES >> 20} MiB"
                )
            Path(twin).write_bytes(Path(os.fsdecode(path)).read_bytes())
        return twin

    def _open(self, run: Any, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if not set(mode) & set("wax+"):
            return run(self.to_read(file, {}), mode, *args, **options)
        # An opener, as of a temporary file, opens what it likes.
        path = (
            file
            if options.get("opener")
            else self.to_write(file, {"saves": True}, keeps_contents="w" not in mode)
        )
        return run(path, mode, *args, **options)

    def _open_descriptor(self, run: Any, path: Any, flags: int, *args: Any, **options: Any) -> Any:
        if flags & _WRITING:
            twin = self.to_write(path, options, keeps_contents=not flags & os.O_TRUNC)
            return run(twin, flags, *args, **options)
        return run(self.to_read(path, options), flags, *args, **options)

    def _read(self, run: Any, *args: Any, **options: Any) -> Any:
        return run(*(self.to_read(path, options) for path in args[:1]), *args[1:], **options)

    def _make_folder(self, run: Any, path: Any, *args: Any, **options: Any) -> Any:
        is_there = _find_mode(path) and not self._is_removed(path)
        return run(path if is_there else self.to_write(path, options), *args, **options)

    def _is_removed(self, path: Any) -> bool:
        twin = self._removed and self._find_twin(path, {})
        return bool(twin and self._removed.intersection([twin, *map(str, Path(twin).parents)]))

    def _find_both(self, path: Any) -> list[Any]:
        """A real folder that the script has written into is in two parts."""
        first, twin = self.to_read(path, {}), self._find_twin(path, {})
        return [first, twin] if twin and first != twin and _find_mode(twin) else [first]

    def _list(self, run: Any, path: Any = ".") -> list[Any]:
        return list(dict.fromkeys(name for part in self._find_both(path) for name in run(part)))

    def _scan(self, run: Any, path: Any = ".") -> Any:
        if len(parts := self._find_both(path)) == 1:
            return run(parts[0])
        return _Entries(
            {each.name: each for part in reversed(parts) for each in run(part)}.values()
        )

    def _remove(self, run: Any, path: Any, *args: Any, **options: Any) -> Any:
        result = self._change(run, path, *args, **options)
        if (twin := self._find_twin(path, options)) and _find_mode(path):
            self._removed.add(twin)
        return result

    def _change(self, run: Any, path: Any, *args: Any, **options: Any) -> Any:
        """A real file is left as it is, and the script is not told."""
        twin = self._find_twin(path, options)
        if twin and not os.path.lexists(twin) and _find_mode(path):
            return None
        return run(twin or path, *args, **options)

    def _move(self, run: Any, source: Any, target: Any, **options: Any) -> Any:
        twin = self._find_twin(source, {})
        if twin and not os.path.lexists(twin) and _find_mode(source):
            return None
        return run(twin or source, self.to_write(target, {}), **options)

    def _link(self, run: Any, source: Any, target: Any, *args: Any, **options: Any) -> Any:
        return run(self.to_read(source, {}), self.to_write(target, options), *args, **options)

    def install(self) -> None:
        wrappers: list[tuple[Any, str, Any]] = [
            (builtins, "open", self._open),
            (io, "open", self._open),
            (os, "open", self._open_descriptor),
            (os, "stat lstat statvfs access readlink chdir", self._read),
            (os, "listdir", self._list),
            (os, "scandir", self._scan),
            (os, "mkdir", self._make_folder),
            (os, "chmod utime truncate", self._change),
            (os, "remove unlink rmdir", self._remove),
            (shutil, "rmtree", self._remove),
            (os, "rename replace", self._move),
            (os, "symlink", self._link),
            (os, "link", lambda _, source, target, **__: shutil.copyfile(source, target)),
        ]
        for owner, names, wrapper in wrappers:
            for name in names.split():
                # Unlike a function, this is not bound when a class holds it.
                setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))
        internals.when_imported(
            "safetensors", lambda own: internals.wrap(own, "safe_open", self._read)
        )
        internals.when_imported(
            "pyarrow", lambda own: internals.wrap(own, "memory_map", self._read)
        )


def _skip_sharded_saves(module: Any) -> None:
    """The ranks would have to agree on a plan."""
    done: Future[None] = Future()
    done.set_result(None)
    module.save = module.save_state_dict = lambda *_, **__: None
    module.async_save = lambda *_, **__: done


def _map_privately(make: Any, *args: Any, **options: Any) -> Any:
    """NumPy opens a data set for writing by default."""
    call = inspect.signature(make).bind(*args, **options)
    if call.arguments.get("mode", "r+") in ("r+", "readwrite"):
        call.arguments["mode"] = "c"
    return make(*call.args, **call.kwargs)


def protect_files(scratch: Path, recorder: Recorder) -> None:
    """All of the recording's own files are in `scratch`."""
    exempt = [scratch, Path("/proc"), *_list_download_caches()]
    overlay = _Overlay(Path(tempfile.mkdtemp(dir=scratch)), exempt)

    def is_real(value: Any) -> bool:
        tensors = filter(torch.is_tensor, internals.tree_leaves(value))
        parts = (inner for each in tensors for inner in internals.list_inner_tensors(each))
        return all(each.is_cpu and recorder.values.is_known(each) for each in parts)

    def save(run: Any, value: Any, file: Any, *args: Any, **options: Any) -> None:
        """Tensors with no values get no bytes, which could fill the disk."""
        is_path = isinstance(file, str | os.PathLike)
        target = overlay.to_write(file, {"saves": True}) if is_path else file
        if isinstance(file, io.BytesIO) or (
            is_real(value) and not isinstance(value, torch.nn.Module)
        ):
            run(value, target, *args, **options)
            return
        with recorder.paused(), torch.serialization.skip_data():
            run(value, target, *args, **options)

    def save_safetensors(run: Any, tensors: Any, filename: Any, *args: Any, **options: Any) -> None:
        run(
            tensors if is_real(tensors) else {},
            overlay.to_write(filename, {"saves": True}),
            *args,
            **options,
        )

    internals.wrap(torch, "save", save)
    internals.when_imported(
        "safetensors.torch", lambda own: internals.wrap(own, "save_file", save_safetensors)
    )
    internals.when_imported("torch.distributed.checkpoint.state_dict_saver", _skip_sharded_saves)
    internals.when_imported(
        "numpy", lambda own: internals.wrap(own.memmap, "__new__", _map_privately)
    )
    overlay.install()
    # Shared memory is there.
    _deny_writes([*exempt, Path("/dev")])
