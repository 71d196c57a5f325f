"""Run clang-tidy over a build's sources, skipping those that passed before and are unchanged.

A pass is remembered under a hash of the file, the project headers that it includes, its flags,
the configuration and clang-tidy's version.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "octavo/tidy"
# Earlier versions also walk the system's headers, which takes three times as long.
CLANG_TIDY = "clang-tidy-22"
# The second is for libstdc++ 12's own stable_sort. The compiler still reports ours.
EXTRA_ARGS = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-deprecated-declarations"]
INCLUDE = re.compile(r'^#\s*(?:include|define HWY_TARGET_INCLUDE) ["<]([^">]+)', re.MULTILINE)


def with_project_headers(source: Path) -> list[Path]:
    found = [source]
    for path in found:
        for name in INCLUDE.findall(path.read_text()):
            for folder in (ROOT / "include", ROOT / "src", ROOT / "tests", path.parent):
                if (folder / name).is_file() and folder / name not in found:
                    found.append(folder / name)
    return found


def check(source: Path, command: str, build: Path, setup: bytes) -> bool:
    digest = hashlib.sha256(setup + command.replace(str(ROOT), "").encode())
    for path in with_project_headers(source):
        digest.update(path.read_bytes())
    stamp = PASSES / digest.hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run(
        [CLANG_TIDY, "-p", build, "--quiet", *EXTRA_ARGS, source],
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders")
    parser.add_argument("--jobs", "-j", type=int, default=os.cpu_count())
    args = parser.parse_args()

    entries = json.loads((args.build / "compile_commands.json").read_text())
    commands = {
        Path(entry["file"]): entry["command"]
        for entry in entries
        if any(Path(entry["file"]).is_relative_to(path.resolve()) for path in args.paths)
    }
    setup = subprocess.check_output([CLANG_TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(
            pool.map(lambda path: check(path, commands[path], args.build, setup), commands)
        )
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
