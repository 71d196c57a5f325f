"""Keeps generated checkpoints between runs."""

import ast
import fcntl
import hashlib
import inspect
import tempfile
from importlib.metadata import version
from pathlib import Path

from support.paths import CACHE

_LIBRARIES = ("torch", "transformers", "amd-quark", "compressed-tensors")


def cached_model(name, make, *arguments):
    """The folder that `make(folder, *arguments)` fills. Tests must not change it.

    It is made again when the code of `make`'s module, an argument or a library changes.
    """
    code = ast.dump(ast.parse(inspect.getsource(inspect.getmodule(make))))
    recipe = repr((code, make.__name__, arguments, [version(each) for each in _LIBRARIES]))
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE, prefix=".making-") as scratch:
                unfinished = Path(scratch) / name
                unfinished.mkdir()
                make(unfinished, *arguments)
                unfinished.rename(folder)
    return folder
