"""Small tokenizers with the stages that conversions from SentencePiece have."""

import functools
import json
from pathlib import Path

from tokenizers import Tokenizer, models, trainers

MARK = "\u2581"
_TO_MARK = dict(type="Replace", pattern={"String": " "}, content=MARK)
_DECODERS = [
    dict(type="Replace", pattern={"String": MARK}, content=" "),
    dict(type="ByteFallback"),
    dict(type="Fuse"),
]
_STRIP = dict(type="Strip", content=" ", start=1, stop=0)


@functools.cache
def _trained():
    """On whole lines, so that some tokens span spaces."""
    text = "".join(path.read_text() for path in sorted(Path(__file__).parent.glob("*.py")))
    lines = (text + "東京は大きい。中文 🙂\n" * 20).replace(" ", MARK).splitlines(keepends=True)
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=first, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer.to_str()


def _with(decoders, normalized=False, **stages):
    file = json.loads(_trained())
    file["added_tokens"] = [each | {"normalized": normalized} for each in file["added_tokens"][:3]]
    return file | stages | dict(decoder=dict(type="Sequence", decoders=decoders))


def llama2_style(normalized=False):
    steps = [dict(type="Prepend", prepend=MARK), _TO_MARK]
    normalizer = dict(type="Sequence", normalizers=steps)
    return _with([*_DECODERS, _STRIP], normalized, normalizer=normalizer)


def metaspace_style(scheme="first", split=False):
    step = dict(type="Metaspace", replacement=MARK, prepend_scheme=scheme, split=split)
    return _with([*_DECODERS, _STRIP], pre_tokenizer=step)


def gemma_style():
    split = dict(type="Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False)
    return _with(_DECODERS, normalizer=_TO_MARK, pre_tokenizer=split)
