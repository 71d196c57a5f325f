"""Logits from Octavo's forward pass and from Transformers, as arrays [position, token]."""

import json
import random
import subprocess

from support.paths import TOOLS
from support.tiny import auto_class


def octavo_logits(folder, tokens, **settings):
    """`settings` are those of dump_logits.cpp."""
    import numpy as np

    command = [TOOLS / "dump_logits", folder, *(f"{k}={v}" for k, v in settings.items())]
    text = " ".join(map(str, tokens)).encode()
    output = subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.float32).reshape(len(tokens), -1)


def transformers_logits(model, tokens):
    import torch

    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def float32_model(folder):
    import torch
    from transformers import AutoConfig

    loader = auto_class(AutoConfig.from_pretrained(folder))
    return loader.from_pretrained(folder, dtype=torch.float32).eval()


def random_tokens(folder, count):
    config = json.loads((folder / "config.json").read_text())
    vocab_size = config.get("text_config", config)["vocab_size"]
    return random.Random(1).choices(range(vocab_size), k=count)


def text_tokens(folder, text):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def mean_kl(base_logits, logits):
    """KL(base || other) in nats, averaged over the positions."""
    import torch

    total = 0.0
    for start in range(0, len(logits), 256):
        base, other = (
            torch.tensor(part[start : start + 256], dtype=torch.float64).log_softmax(-1)
            for part in (base_logits, logits)
        )
        total += (base.exp() * (base - other)).sum().item()
    return total / len(logits)
