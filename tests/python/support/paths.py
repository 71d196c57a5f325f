"""Where the programs under test and the optional outside data are."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("OCTAVO_BUILD_DIR", ROOT / "build/release"))
OCTAVO = BUILD / "octavo"
TOOLS = BUILD / "tools"
# Generated checkpoints are kept between runs, since some take minutes to make.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "octavo/test-models"


def wikitext(split):
    """The path of WikiText-2's `test` or `valid` file. Skips the test if it is not there."""
    folder = Path(os.environ.get("OCTAVO_WIKITEXT_DIR", ROOT.parent / "shared/data"))
    path = folder / f"wikitext-2-raw-{split}.txt"
    if not path.exists():
        pytest.skip(f"needs {path.name}: set OCTAVO_WIKITEXT_DIR to its folder")
    return path
