"""A pytest plugin for an environment that should have every library: a missing one fails its test."""

import importlib

import pytest


def pytest_configure() -> None:
    pytest.importorskip = lambda name, *_, **__: importlib.import_module(name)
