import itertools
import sys
import tomllib
import types

import pytest

from tests.paths import ROOT
from textfeed._base.extras import ALLOW_UNTESTED, TESTED, require_at_least, require_tested
from textfeed.errors import MissingExtraError


@pytest.fixture
def install(monkeypatch):
    monkeypatch.delenv(ALLOW_UNTESTED, raising=False)
    monkeypatch.setitem(TESTED, "library", TESTED["numba"]._replace(oldest=(2, 9), newest=(2, 11)))
    return lambda version: monkeypatch.setitem(
        sys.modules, "library", types.SimpleNamespace(__version__=version)
    )


@pytest.mark.parametrize("version", ["2.9.0", "2.10", "2.11.7", "2.11.0+cpu", "2.11.0rc1"])
def test_every_patch_release_of_a_tested_version_passes(install, version):
    install(version)
    assert require_tested("library", "This").__version__ == version


@pytest.mark.parametrize("version", ["2.8.9", "2.12.0", "2.100.0", "3.0.0.dev0", "unknown"])
def test_another_version_is_refused_unless_the_user_allows_it(install, monkeypatch, version):
    install(version)
    with pytest.raises(MissingExtraError) as raised:
        require_tested("library", "This")
    for part in ("library 2.9 to 2.11", version, 'pip install "library>=2.9,<2.12"', ALLOW_UNTESTED):
        assert part in str(raised.value)
    monkeypatch.setenv(ALLOW_UNTESTED, "1")
    assert require_tested("library", "This").__version__ == version


def test_an_old_version_is_refused_with_the_command_that_upgrades_it(install):
    install("2.10.0+cpu")
    assert require_at_least("library", (2, 9), "This").__version__ == "2.10.0+cpu"
    with pytest.raises(MissingExtraError, match=r'2\.10\.0\+cpu is installed: pip install "library>=2\.11"'):
        require_at_least("library", (2, 11), "This")


def test_the_extras_install_the_tested_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {*project["dependencies"], *itertools.chain(*project["optional-dependencies"].values())}
    for name, ((major, minor), (last_major, last_minor), _) in TESTED.items():
        assert f"{name}>={major}.{minor},<{last_major}.{last_minor + 1}" in declared
