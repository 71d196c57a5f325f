"""The manual's lm-evaluation-harness command, on a task of our own."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from support.paths import ROOT
from support.server import serve

QUESTIONS = [
    ("The capital of France is", [" Paris", " a banana"], 0),
    ("Ice is frozen", [" bicycles", " water"], 1),
    ("Two plus two equals", [" four", " Tuesday"], 0),
]


def write_task(folder):
    rows = (
        json.dumps(dict(text=text, choices=each, label=label)) for text, each, label in QUESTIONS
    )
    (folder / "rows.jsonl").write_text("\n".join(rows))
    task = dict(task="facts", dataset_path="json", test_split="test", output_type="multiple_choice")
    task |= dict(dataset_kwargs=dict(data_files=dict(test=str(folder / "rows.jsonl"))))
    task |= dict(
        doc_to_text="text", doc_to_choice="choices", doc_to_target="label", target_delimiter=""
    )
    (folder / "facts.yaml").write_text(json.dumps(task | dict(metric_list=[dict(metric="acc")])))


def run_harness(model, folder, *flags):
    """The accuracy, and each choice's log-likelihood."""
    folder.mkdir()
    write_task(folder)
    command = re.search(
        r"^lm_eval (.*?)```", (ROOT / "docs/evaluation.md").read_text(), re.S | re.M
    )[1]
    with serve(model, *flags) as server:
        for old, new in [
            ("\\\n", ""),
            ("arc_easy", "facts"),
            ("MODEL", str(model)),
            ("http://127.0.0.1:8000", server.url),
        ]:
            command = command.replace(old, new)
        words = [*shlex.split(command), "--include_path", ".", "--log_samples"]
        environment = os.environ | dict(
            HF_DATASETS_CACHE=str(folder), HF_HUB_OFFLINE="1", no_proxy="127.0.0.1"
        )
        subprocess.run(
            [sys.executable, "-m", "lm_eval", *words], cwd=folder, env=environment, check=True
        )
    (results,), (samples,) = (folder.rglob(f"{name}_*.json*") for name in ("results", "samples"))
    rows = sorted(map(json.loads, samples.read_text().splitlines()), key=lambda row: row["doc_id"])
    scores = [float(each[0]) for row in rows for each in row["filtered_resps"]]
    return json.loads(results.read_text())["results"]["facts"]["acc,none"], scores


@pytest.mark.slow
def test_a_quantized_model_is_scored_beside_its_original(smollm, tmp_path):
    import torch
    from support.logits import float32_model, text_tokens, transformers_logits

    accuracy, scores = run_harness(smollm, tmp_path / "original")
    tokens = text_tokens(smollm, QUESTIONS[0][0] + QUESTIONS[0][1][0])
    wanted = torch.tensor(transformers_logits(float32_model(smollm), tokens)).log_softmax(-1)
    assert accuracy == 1 and scores[0] == pytest.approx(wanted[-2, tokens[-1]].item(), abs=5e-3)
    near_accuracy, near_scores = run_harness(smollm, tmp_path / "int8", "-q", "int8")
    assert near_accuracy == 1 and scores != near_scores == pytest.approx(scores, abs=0.5)
