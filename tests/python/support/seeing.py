"""Seeded Qwen3.5 models that can be shown images, and images to show them."""

import base64
import io
import json

from support.model_cache import cached_model
from support.tiny import make_tiny

MARKS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '" + "".join(MARKS) + "' }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
PROCESSOR = {
    "size": {"shortest_edge": 64 * 64, "longest_edge": 256 * 256},
    "patch_size": 16,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "image_mean": [0.5, 0.4, 0.6],
    "image_std": [0.5, 0.3, 0.4],
    "image_processor_type": "Qwen2VLImageProcessorFast",
}


def _make_seeing(folder, family):
    from tokenizers import Tokenizer

    make_tiny(folder, family)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(MARKS)
    tokenizer.save(str(folder / "tokenizer.json"))
    keys = ["vision_start_token_id", "image_token_id", "vision_end_token_id"]
    config = json.loads((folder / "config.json").read_text())
    config |= dict(zip(keys, map(tokenizer.token_to_id, MARKS), strict=True))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    (folder / "chat_template.jinja").write_text(TEMPLATE)


def seeing_model(family):
    return cached_model(f"seeing-{family}", _make_seeing, family)


def noise_image(width, height, seed=0):
    import numpy as np
    from PIL import Image

    return Image.fromarray(
        np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    )


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()
