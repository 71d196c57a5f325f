"""Fixtures are defined beside their helpers, and loaded here for every test."""

import os

# Quark compiles GPU extensions on import unless told not to.
os.environ.setdefault("QUARK_DISABLE_COMPILE", "1")

pytest_plugins = ["support.models"]
