"""Mistral against Transformers: the test that a new family comes with."""

import numpy as np
import pytest
from support.logits import float32_model, octavo_logits, random_tokens, transformers_logits
from support.tiny import make_tiny

CONTEXT = 100


def make_mistral(folder, window):
    return make_tiny(folder, "mistral", max_position_embeddings=CONTEXT, sliding_window=window)


@pytest.mark.parametrize("window", [None, CONTEXT, CONTEXT - 1, CONTEXT // 3])
def test_logits_are_those_of_transformers(tmp_path, window):
    make_mistral(tmp_path, window)
    tokens = random_tokens(tmp_path, CONTEXT)
    wanted = transformers_logits(float32_model(tmp_path), tokens)
    found = octavo_logits(tmp_path, tokens, dtype="float32", decode_tokens=25)
    assert wanted.std() > 1 and np.abs(found - wanted).max() < 5e-4
