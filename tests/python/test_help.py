"""The help, the man page, the completions, and which stream gets what."""

import json
import os
import re
import shlex
import subprocess

import pexpect
import pytest
from support.dummy_server import write_dummy_model
from support.paths import BUILD, OCTAVO, ROOT

MANUAL = BUILD / "src/cli"


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def helps():
    listed = output_of(OCTAVO, "--help").partition("Subcommands:")[2].partition("Example:")[0]
    names = re.findall(r"^  (\S+)", listed, re.MULTILINE)
    assert {"serve", "quantize"} < set(names)
    return {name: output_of(OCTAVO, name, "--help") for name in names}


def flags_in(help_text):
    return set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_text, re.MULTILINE))


def example_in(help_text):
    return help_text.partition("Example:\n")[2].strip()


def test_each_help_has_an_example_that_its_command_takes(helps, tmp_path):
    assert example_in(output_of(OCTAVO, "--help")).startswith("octavo serve ")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    for name, text in helps.items():
        program, command, *arguments = shlex.split(example_in(text))
        assert (program, command) == ("octavo", name)
        assert {word for word in arguments if word.startswith("--")} <= flags_in(text)
        if "[MODEL]" in text:
            free_port = ["--port", "0"] if name == "serve" else []
            line = [OCTAVO, name, *arguments, *free_port]
            result = subprocess.run(line, capture_output=True, env=offline, cwd=tmp_path)
            # The model is missing. A mistake in the command line would give 2.
            assert (result.returncode, result.stdout) == (1, b""), result.stderr


def test_version_names_the_back_ends_that_were_compiled():
    compiled = (BUILD / "compile_commands.json").read_text()
    gpus = [name for name in ("cuda", "opencl") if f"{name}/{name}_device.cpp" in compiled]
    version, backends = output_of(OCTAVO, "--version").splitlines()
    assert re.fullmatch(r"octavo \d+\.\d+\.\d+", version)
    assert backends == "back ends: " + ", ".join(["cpu", *gpus])


def test_man_page_is_clean_and_has_every_flag_and_example(helps):
    page = MANUAL / "octavo.1"
    assert output_of("mandoc", "-Tlint", "-Wwarning", page) == ""
    shown = re.sub(".\b", "", output_of("mandoc", "-Tascii", "-Owidth=200", page))
    for name, text in helps.items():
        section = re.search(rf"^OCTAVO {name.upper()}\n((?: .*\n|\n)+)", shown, re.MULTILINE)[1]
        assert flags_in(text) - {"--help"} <= set(re.findall(r"--[\w-]+", section))
        assert example_in(text) in section


def bash_offers(line, folder):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _octavo octavo "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\\n' "${COMPREPLY[@]}" """
    return output_of("bash", "-c", script, MANUAL / "octavo.bash", *line.split(" "), cwd=folder)


def fish_offers(line, folder):
    script = "source $argv[1]; complete --do-complete $argv[2] | string split -f1 \\t; true"
    return output_of("fish", "--no-config", "-c", script, MANUAL / "octavo.fish", line, cwd=folder)


def zsh_offers(line, folder):
    """Zsh completes only in its line editor, so this lists the offers on a terminal."""
    environment = os.environ | {"TERM": "dumb", "FPATH_ADDED": str(MANUAL), "PS1": ""}
    shell = pexpect.spawn("zsh -f", cwd=folder, env=environment, encoding="utf-8", timeout=300)
    shell.setwinsize(500, 200)
    shell.sendline(
        "fpath+=($FPATH_ADDED); autoload compinit; compinit -uD; LISTMAX=1000;"
        "zstyle ':completion:*' verbose no; mark() { print; print listed$((1 + 1)) };"
        "zle -N mark; bindkey ^B mark; bindkey ^A list-choices; print ready$((1 + 1))"
    )
    shell.expect_exact("ready2")
    shell.send(line + "\x01\x02")
    shell.expect_exact("listed2")
    shell.close()
    listing = re.sub(r"\x1b\[[?\d]*\w", "", shell.before).partition(line)[2]
    return listing.replace(line, "")


@pytest.mark.parametrize("shell_offers", [bash_offers, fish_offers, zsh_offers])
def test_shells_offer_commands_flags_and_paths(shell_offers, helps, tmp_path):
    (tmp_path / "a-folder").mkdir()
    (tmp_path / "a-file").touch()

    def offers(line):
        return set(re.findall(r"[\w-]{3,}", shell_offers(line, tmp_path)))

    assert offers("octavo ") - {"--help", "--version"} == helps.keys()
    for name, text in helps.items():
        assert offers(f"octavo {name} --") == flags_in(text)
    assert offers("octavo serve a") == offers("octavo quantize m -o a") == {"a-folder"}
    assert offers("octavo eval m --text a") == {"a-file", "a-folder"}
    assert offers("octavo serve m --port a") == set()


@pytest.fixture
def slow_eval(tmp_path):
    """Enough work for a progress bar, which leaves out the first tenth of a second."""
    write_dummy_model(tmp_path, hidden_size=512, intermediate_size=2048, num_hidden_layers=4)
    flags = [
        "--load-format",
        "dummy",
        "--threads",
        "1",
        "--device",
        "cpu",
        "--context",
        "128",
        "--json",
    ]
    (tmp_path / "text.txt").write_text("Some words. " * 300)
    return [str(OCTAVO), "eval", str(tmp_path), "--text", str(tmp_path / "text.txt"), *flags]


def test_a_progress_bar_appears_only_on_a_terminal(slow_eval, tmp_path):
    result_file = tmp_path / "result.json"
    line = f"{shlex.join(slow_eval)} > {shlex.quote(str(result_file))}"
    screen = pexpect.spawn("sh", ["-c", line], encoding="utf-8", timeout=300).read()
    assert re.search(r"\r[^\n]+\[#+ *\] +\d+%", screen) and "perplexity" not in screen

    piped = subprocess.run(slow_eval, capture_output=True, check=True)
    assert not re.search(rb"[\r\x1b#]", piped.stderr)
    assert piped.stdout == result_file.read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "inspect",
        "eval --text README.md --context 64 --windows 1",
        "quantize --scheme int8 -o OUT --calibration README.md --samples 2 --sample-tokens 32",
        "bench --no-gates --prompt-tokens 32 --output-tokens 4 --repeats 1",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_result_is_all_of_stdout_and_logs_go_to_stderr(line, tmp_path):
    name, *flags = line.replace("OUT", str(tmp_path / "out")).split()
    usual = ["--load-format", "dummy", "--threads", "1", "--json"]
    (tmp_path / "model").mkdir()
    command = [OCTAVO, name, write_dummy_model(tmp_path / "model"), *flags, *usual]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    assert json.loads(result.stdout)["model"]
    assert re.fullmatch(r"(\d\d:\d\d:\d\d (info|warning): .*\n)*", result.stderr)
    assert result.stderr or name == "inspect"
