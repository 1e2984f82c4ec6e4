"""A pytest plugin that begins with the files that take minutes, so that no worker is left alone with one."""

LONGEST = (
    "tests/loading/frameworks/test_dataloader.py",  # It forks hundreds of times, which costs less early on.
    "tests/storage/build/ray/test_cluster.py",
    "tests/test_install.py",
    "tests/tfnlp/",
)


def pytest_collection_modifyitems(items: list) -> None:
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in LONGEST])
