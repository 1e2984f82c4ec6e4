"""Prints the rows that `datasets` gives for each repository and config on standard input, or its error."""

import json
import os
import sys

os.environ |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
assert os.environ["HF_ENDPOINT"].startswith("http://127.0.0.1:")


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        sys.stderr.write(f"the oracle tried to reach {arguments[0]}\n")
        os._exit(1)  # `datasets` would swallow an exception.


sys.addaudithook(only_loopback)

import datasets  # noqa: E402

datasets.config.USE_PARQUET_EXPORT = False  # It would ask the viewer, which has a host of its own.
results = []
for name, config in json.load(sys.stdin):
    try:
        results.append({split: rows.to_list() for split, rows in datasets.load_dataset(name, config).items()})
    except Exception as error:
        results.append(repr(error))
print(json.dumps(results))
