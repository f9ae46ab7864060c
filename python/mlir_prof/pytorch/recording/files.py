"""Keeps a script, whose weights are not real, from changing the user's files.

What Python writes goes to a scratch folder, where the script finds it again, and what it removes
is removed only there. Where the kernel has Landlock, it refuses all other writes.
"""

import builtins
import contextlib
import ctypes
import functools
import importlib
import importlib.util
import io
import os
import shutil
import stat
import struct
import tempfile
from pathlib import Path
from typing import Any

import torch

from .. import internals
from .recorder import Recorder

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


class _Overlay:
    def __init__(self, folder: Path, exempt: list[Path]) -> None:
        self._folder = str(folder)
        self._exempt = tuple(f"{each}/" for each in exempt)

    def _find_twin(self, path: Any, options: dict[str, Any]) -> str | None:
        """None for a path that may really be written."""
        if isinstance(path, int) or path is None or options.get("dir_fd") is not None:
            return None
        whole = os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (resolving would call stat)
        return None if f"{whole}/".startswith(self._exempt) else self._folder + whole

    def to_read(self, path: Any, options: dict[str, Any]) -> Any:
        twin = self._find_twin(path, options)
        mode = twin and _find_mode(twin)
        return path if not mode or (stat.S_ISDIR(mode) and _find_mode(path)) else twin

    def to_write(self, path: Any, options: dict[str, Any], *, keeps_contents: bool = False) -> Any:
        twin = self._find_twin(path, options)
        mode = _find_mode(path) if twin else None
        if not twin or (mode and not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)):
            return path
        Path(twin).parent.mkdir(parents=True, exist_ok=True)
        if keeps_contents and mode and stat.S_ISREG(mode) and not _find_mode(twin):
            is_small = _stat(path).st_size <= MOST_COPIED_BYTES
            Path(twin).write_bytes(Path(os.fsdecode(path)).read_bytes() if is_small else b"")
        return twin

    def _open(self, run: Any, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if not set(mode) & set("wax+"):
            return run(self.to_read(file, {}), mode, *args, **options)
        # An opener, as of a temporary file, opens what it likes.
        path = (
            file
            if options.get("opener")
            else self.to_write(file, {}, keeps_contents="w" not in mode)
        )
        return run(path, mode, *args, **options)

    def _open_descriptor(self, run: Any, path: Any, flags: int, *args: Any, **options: Any) -> Any:
        if flags & _WRITING:
            twin = self.to_write(path, options, keeps_contents=not flags & os.O_TRUNC)
            return run(twin, flags, *args, **options)
        return run(self.to_read(path, options), flags, *args, **options)

    def _read(self, run: Any, path: Any = ".", *args: Any, **options: Any) -> Any:
        return run(self.to_read(path, options), *args, **options)

    def _make_folder(self, run: Any, path: Any, *args: Any, **options: Any) -> Any:
        return run(path if _find_mode(path) else self.to_write(path, options), *args, **options)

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
            (os, "stat lstat statvfs access listdir scandir readlink", self._read),
            (os, "mkdir", self._make_folder),
            (os, "remove unlink rmdir chmod utime truncate", self._change),
            (shutil, "rmtree", self._change),
            (os, "rename replace", self._move),
            (os, "symlink link", self._link),
        ]
        for owner, names, wrapper in wrappers:
            for name in names.split():
                # Unlike a function, this is not bound when a class holds it.
                setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))
        internals.when_imported(
            "pyarrow", lambda own: internals.wrap(own, "memory_map", self._read)
        )


def protect_files(scratch: Path, recorder: Recorder) -> None:
    """All of the recording's own files are in `scratch`."""
    exempt = [scratch, Path("/dev"), Path("/proc"), *_list_download_caches()]
    overlay = _Overlay(Path(tempfile.mkdtemp(dir=scratch)), exempt)

    def is_real(value: Any) -> bool:
        tensors = filter(torch.is_tensor, internals.tree_leaves(value))
        parts = (inner for each in tensors for inner in internals.list_inner_tensors(each))
        return all(each.is_cpu and recorder.values.is_known(each) for each in parts)

    def save(run: Any, value: Any, file: Any, *args: Any, **options: Any) -> None:
        """Tensors with no values get no bytes, which could fill the disk."""
        is_path = isinstance(file, str | os.PathLike)
        target = overlay.to_write(file, {}) if is_path else file
        if isinstance(file, io.BytesIO) or (
            is_real(value) and not isinstance(value, torch.nn.Module)
        ):
            run(value, target, *args, **options)
            return
        with recorder.paused(), torch.serialization.skip_data():
            run(value, target, *args, **options)

    def save_safetensors(run: Any, tensors: Any, filename: Any, *args: Any, **options: Any) -> None:
        run(tensors if is_real(tensors) else {}, overlay.to_write(filename, {}), *args, **options)

    internals.wrap(torch, "save", save)
    internals.when_imported(
        "safetensors.torch", lambda own: internals.wrap(own, "save_file", save_safetensors)
    )
    overlay.install()
    _deny_writes(exempt)
