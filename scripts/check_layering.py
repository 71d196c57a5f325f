"""Check that each folder of src/ includes only the folders that it may know."""

import re
import sys
from pathlib import Path

# Lowest first. A folder may include those before it.
LAYERS = [
    "base",
    "image",
    "checkpoint",
    "text",
    "chat",
    "comm",
    "ops",
    "backend/ref",
    "backend/cpu",
    "backend/gpu",
    "model",
    "sched",
    "device",
    "ranks",
    "loader",
    "profile",
    "draft",
    "engine",
    "embed",
    "eval",
    "quantize",
    "http",
    "server",
    "bench",
    "api",
    "cli",
]
BACKENDS = {"backend/ref", "backend/cpu", "backend/gpu"}
TEXT = {"text", "chat"}
# Lower folders that a folder must still know nothing of.
UNKNOWN = {
    "text": {"checkpoint"},
    "chat": {"checkpoint"},
    "comm": TEXT | {"checkpoint"},
    "backend/cpu": TEXT | {"backend/ref"},
    "backend/gpu": TEXT | {"backend/ref"},
    "backend/ref": TEXT,
    "model": BACKENDS | TEXT | {"comm"},
    "sched": BACKENDS | TEXT | {"checkpoint", "model"},
    "device": TEXT | {"model", "sched"},
    "ranks": TEXT | {"sched"},
    "engine": BACKENDS | {"device"},
    "embed": BACKENDS | {"device", "profile", "sched"},
    "http": set(LAYERS) - {"base", "http"},
    "server": BACKENDS | {"model", "sched", "eval", "quantize"},
    "api": BACKENDS | {"model", "sched", "server", "bench"},
    "bench": set(LAYERS) - {"base", "checkpoint", "ops", "bench"},
}
# The build generates the .inc files, from the includer's own folder.
INCLUDE = re.compile(r'\s*#\s*include "([^"]+)(?<!\.inc)"')


def layer_of(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(layer + "/")), None)


def may_include(own: str, header: str) -> bool:
    other = layer_of(header)
    if other is None or ".." in header:
        return False
    return LAYERS.index(other) <= LAYERS.index(own) and other not in UNKNOWN.get(own, set())


def find_faults(source_root: Path) -> list[str]:
    faults = []
    for path in sorted([*source_root.rglob("*.h"), *source_root.rglob("*.cpp")]):
        name = path.relative_to(source_root).as_posix()
        own = layer_of(name)
        if own is None:
            faults.append(f"{name}: its folder is not in LAYERS")
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and not may_include(own, include[1]):
                faults.append(f"{name}:{number}: {own}/ may not include {include[1]}")
    return faults


def main() -> int:
    faults = find_faults(Path(__file__).resolve().parents[1] / "src")
    print("\n".join(faults) or "layering: every include is allowed")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
