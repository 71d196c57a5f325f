"""Time `octavo quantize` beside AMD Quark, with the same recipe and amount of text.

The recipe is FP8 per tensor with static inputs and an FP8 KV cache. Each tool runs as a process of
its own, from the model's folder to the written checkpoint. Quark's time is also given without
Python's imports, and the ratio is against that.

example: time_quantize.py HuggingFaceTB/SmolLM2-135M-Instruct --calibration wikitext-valid.txt
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAMPLE_TOKENS = 512


def run_quark(arguments: argparse.Namespace) -> None:
    os.environ.setdefault("QUARK_DISABLE_COMPILE", "1")
    torch, transformers, quark = map(
        importlib.import_module, ("torch", "transformers", "quark.torch")
    )
    model_loader, tokenizer_loader = transformers.AutoModelForCausalLM, transformers.AutoTokenizer
    torch.set_num_threads(arguments.threads)

    start = time.perf_counter()
    text = arguments.calibration.read_text(encoding="utf-8")
    tokens = torch.tensor(tokenizer_loader.from_pretrained(arguments.model)(text).input_ids)
    samples = tokens[: arguments.samples * SAMPLE_TOKENS].view(arguments.samples, SAMPLE_TOKENS)
    model = model_loader.from_pretrained(arguments.model, dtype=arguments.quark_dtype).eval()
    recipe = quark.LLMTemplate.get(model.config.model_type).get_config(
        "fp8", kv_cache_scheme="fp8", exclude_layers=["lm_head"]
    )
    quantizer = quark.ModelQuantizer(recipe)
    with torch.no_grad():
        model = quantizer.quantize_model(model, torch.utils.data.DataLoader(samples))
        quark.export_safetensors(quantizer.freeze(model), "quark")
    Path("quark-seconds").write_text(str(time.perf_counter() - start))


def seconds_of(command: list[str], folder: str) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a hub id or a folder")
    parser.add_argument("--calibration", type=Path, required=True, help="plain text")
    parser.add_argument("--samples", type=int, default=128, help="of 512 tokens each")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--quark-dtype", default="auto", help="float32 is faster on some CPUs")
    parser.add_argument("--octavo", type=Path, default=Path("build/release/octavo"))
    parser.add_argument("--only-quark", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only_quark:
        return run_quark(arguments)

    model = os.path.abspath(arguments.model) if os.path.isdir(arguments.model) else arguments.model
    shared = [model, "--calibration", str(arguments.calibration.resolve())]
    shared += ["--samples", str(arguments.samples), "--threads", str(arguments.threads)]
    octavo = [str(arguments.octavo.resolve()), "quantize", "--scheme", "fp8-kv", "-o", "octavo"]
    quark = [sys.executable, os.path.abspath(__file__), "--only-quark"]
    with tempfile.TemporaryDirectory() as folder:
        figures = {
            "octavo_seconds": seconds_of(octavo + shared, folder),
            "quark_process_seconds": seconds_of(
                [*quark, "--quark-dtype", arguments.quark_dtype, *shared], folder
            ),
            "quark_seconds": float(Path(folder, "quark-seconds").read_text()),
        }
    figures["times_as_fast"] = figures["quark_seconds"] / figures["octavo_seconds"]
    print(json.dumps({key: round(value, 2) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
