"""A pytest plugin that begins with the tests that take minutes, so that no worker is left alone with one."""

LONGEST = ("tests/storage/build/ray/test_cluster.py", "tests/test_install.py")


def pytest_collection_modifyitems(items: list) -> None:
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))
