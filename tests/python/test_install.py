"""What users install, made from the build under test and run outside the checkout."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.logits import float32_model, text_tokens, transformers_logits
from support.paths import BUILD, OCTAVO, ROOT
from support.quark_export import CALIBRATION_TEXT
from support.server import started

pytestmark = pytest.mark.slow

QUESTION = "What is the capital of France?"
BESIDE_THE_PROGRAM = [
    "share/man/man1/octavo.1",
    "share/bash-completion/completions/octavo",
    "share/fish/vendor_completions.d/octavo.fish",
    "share/zsh/site-functions/_octavo",
    "share/doc/octavo/docs/getting-started.md",
    "share/doc/octavo/LICENSE",
]
OPENED_AT_RUN_TIME = re.compile("mpi|opencl|cuda|cublas|nccl", re.IGNORECASE)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def check_installed(prefix, model, folder):
    """The program is this build's, and it quantizes, serves the result and answers a chat."""
    assert [name for name in BESIDE_THE_PROGRAM if not (prefix / name).is_file()] == []
    program = prefix / "bin/octavo"
    assert run(program, "--version") == run(OCTAVO, "--version")
    (folder / "text.txt").write_text(CALIBRATION_TEXT * 4)
    flags = ["--calibration", "text.txt", "--samples", "2", "--sample-tokens", "64"]
    run(program, "quantize", model, "--scheme", "int8", "-o", "int8", *flags, cwd=folder)
    with started([program, "serve", "int8", "--port", 0], cwd=folder) as server:
        body = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 4}
        reply = server.post("/v1/chat/completions", body | {"ignore_eos": True})
    assert reply["usage"]["completion_tokens"] == 4


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the installation, which nothing in it may notice."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_cmake_installs_a_working_program(prefix, tiny_llama, tmp_path):
    check_installed(prefix, tiny_llama, tmp_path)
    assert [path.name for path in prefix.glob("include/**/*.h")] == ["octavo.h"]


def test_the_example_builds_against_the_installed_library(prefix, smollm, tmp_path):
    import torch

    source = shutil.copytree(ROOT / "examples/chat", tmp_path / "chat")
    build = tmp_path / "build"
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    run("cmake", "--build", build)
    answer, _, perplexity = run(build / "chat", smollm, QUESTION).rpartition("\nperplexity: ")
    assert answer + "\n" == run(OCTAVO, "run", smollm, QUESTION, "-q", "int8", "--temperature", "0")

    tokens = text_tokens(smollm, f"{QUESTION}\n{answer}")
    logits = torch.tensor(transformers_logits(float32_model(smollm), tokens))
    loss = torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(tokens[1:]))
    # The example runs in int8, and its text is short.
    assert math.log(float(perplexity)) == pytest.approx(loss.item(), abs=0.1)


def test_debian_packages(tiny_llama, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (program,) = tmp_path.glob("octavo_*.deb")
    (library,) = tmp_path.glob("liboctavo-dev_*.deb")
    root = tmp_path / "root"
    for package in (program, library):
        run("dpkg-deb", "--extract", package, root)
        run("apt-get", "install", "--simulate", "--no-install-recommends", package)
    depends = run("dpkg-deb", "--field", program, "Depends")
    assert "libcurl4 (>=" in depends and not OPENED_AT_RUN_TIME.search(depends)
    assert list(root.glob("usr/lib/**/cmake/octavo/octavo-config.cmake"))
    check_installed(root / "usr", tiny_llama, tmp_path)

    # The unit's own command, with another model and port.
    unit = (root / "usr/lib/systemd/system/octavo.service").read_text()
    line = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split()
    line = [f"{root}{word}" if word.startswith("/") else word for word in line]
    with started([*line, "--model", tiny_llama, "--port", 0]) as server:
        assert json.loads(server.request("GET", "/v1/models")[1])["data"]
        assert "of int8 weights" in server.log()


def test_systemd_takes_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit = (ROOT / "packaging/debian/octavo.service").read_text()
    (tmp_path / "octavo.service").write_text(unit.replace("/usr/bin/octavo", str(OCTAVO)))
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "octavo.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "octavo.service" not in result.stderr, result.stderr


def test_wheel(tiny_llama, tmp_path, monkeypatch):
    # With the same compiler and flags, ccache has every object.
    same = ["CMAKE_CXX_COMPILER", "OCTAVO_WARNINGS_AS_ERRORS"]
    settings = {"CMAKE_ARGS": " ".join(f"-D{name}={build_setting(name)}" for name in same)}
    # As the Makefile does, by a relative path.
    python = os.path.relpath(sys.executable)
    run(ROOT / "scripts/build-wheel.sh", python, tmp_path, env=os.environ | settings)
    (wheel,) = tmp_path.glob("octavo-*-py3-none-manylinux*.whl")
    assert wheel.stat().st_size < 50e6
    with zipfile.ZipFile(wheel) as archive:
        bundled = [name for name in archive.namelist() if name.startswith("octavo.libs/")]
    assert not any(map(OPENED_AT_RUN_TIME.search, bundled))

    # Outside Python's own folders, as with --user.
    target = tmp_path / "target"
    run(sys.executable, "-m", "pip", "install", "--target", target, "--no-index", wheel)
    monkeypatch.setenv("PYTHONPATH", str(target))
    found = re.findall(r"(lib[a-z0-9+]+)\S* => (\S+)", run("ldd", target / "_octavo/octavo"))
    outside = {name for name, path in found if "octavo.libs" not in path}
    assert outside <= {"libc", "libm", "libgcc", "libstdc++", "libresolv", "libz"}
    check_installed(target, tiny_llama, tmp_path)
