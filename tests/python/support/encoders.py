"""Trained encoders from the hub, and texts for them."""

import random

import pytest

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"

TEXTS = [
    "The cat sat on the mat.",
    "query: how do tides work?",
    "Tides rise and fall twice a day, because the Moon pulls on the oceans.",
    "Ça coûte 12,50 € à Zürich; naïve ŁÓDŹ, İstanbul, ǅ and ﬁ.",
    "東京は日本の首都です。서울은 한국의 수도입니다.",
    "Привет, мир! مرحبا بالعالم שלום עולם नमस्ते दुनिया",
    "def f(x):\n\treturn x ** 2  # squares\r\n",
    "emoji 👩‍👩‍👧 and\u00a0odd\u200b spaces \x00\x07 here",
    "a",
    "",
    "x" * 150,
    "The history of the city is long, and its people have always traded by sea. " * 6,
]


def trained(name, kind="SentenceTransformer"):
    """The reference, whose files are then in the cache. Skips the test if they cannot be had."""
    import sentence_transformers
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs a download of {name}: {error}")
    return getattr(sentence_transformers, kind)(name, device="cpu")


def mixed_texts(count):
    """Seeded mixes of the characters of TEXTS, in runs."""
    rng = random.Random(0)
    whole = " ".join(TEXTS[:-1])

    def run():
        start = rng.randrange(len(whole))
        return whole[start : start + rng.randrange(1, 9)]

    return ["".join(run() for _ in range(rng.randrange(1, 12))) for _ in range(count)]
