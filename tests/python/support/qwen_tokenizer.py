"""Qwen3's tokenizer, rebuilt from the vocabulary in Alibaba's `dashscope` package."""

import importlib.util
from pathlib import Path

import pytest

from support.model_cache import cached_model

# Ids 151643 onwards, in order. Only the first group is dropped by skip_special_tokens.
SPECIAL = """<|endoftext|> <|im_start|> <|im_end|> <|object_ref_start|> <|object_ref_end|>
<|box_start|> <|box_end|> <|quad_start|> <|quad_end|> <|vision_start|> <|vision_end|>
<|vision_pad|> <|image_pad|> <|video_pad|>"""
PLAIN = """<tool_call> </tool_call> <|fim_prefix|> <|fim_middle|> <|fim_suffix|> <|fim_pad|>
<|repo_name|> <|file_sep|> <tool_response> </tool_response> <think> </think>"""


def qwen_tokenizer_folder():
    """A folder with tokenizer.json and tokenizer_config.json. Skips the test without dashscope."""
    spec = importlib.util.find_spec("dashscope")
    if spec is None:
        pytest.skip("needs Qwen's vocabulary: pip install --no-deps dashscope")
    ranks_file = Path(spec.origin).parent / "resources/qwen.tiktoken"
    return cached_model("qwen-tokenizer", _write_tokenizer, ranks_file)


def _last_merge(token, ranks):
    """The two parts that BPE joins to make this token; the converter lists every split."""
    parts = list(token)
    while len(parts) > 2:
        i = min(range(len(parts) - 1), key=lambda j: ranks.get(parts[j] + parts[j + 1], len(ranks)))
        parts[i : i + 2] = [parts[i] + parts[i + 1]]
    return parts[0], parts[1]


def _write_tokenizer(folder, ranks_file):
    from tokenizers import AddedToken
    from transformers import Qwen2Tokenizer
    from transformers.convert_slow_tokenizer import TikTokenConverter

    vocab, _ = TikTokenConverter().extract_vocab_merges_from_model(str(ranks_file))
    merges = [_last_merge(token, vocab) for token in sorted(vocab, key=vocab.get)[256:]]
    tokenizer = Qwen2Tokenizer(vocab=vocab, merges=merges, unk_token=None, model_max_length=131072)
    special = SPECIAL.split()
    added = special + PLAIN.split()
    tokenizer.add_tokens([AddedToken(t, normalized=False, special=t in special) for t in added])
    tokenizer.eos_token = "<|im_end|>"
    assert tokenizer.convert_tokens_to_ids(added) == list(range(151643, 151669))
    tokenizer.save_pretrained(folder)
