"""Session fixtures that each give the folder of a model."""

import pytest
from huggingface_hub import snapshot_download

SMOLLM_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def smollm():
    from pathlib import Path

    try:
        return Path(snapshot_download(SMOLLM_135M, allow_patterns=["*.json", "*.safetensors"]))
    except OSError as error:
        pytest.skip(f"needs a download of {SMOLLM_135M}: {error}")
