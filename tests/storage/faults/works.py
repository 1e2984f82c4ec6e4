"""The builds that the fault tests interrupt. Each writes below `place`, and returns its dataset's folder.

As a program, `works.py WORK INPUTS PLACE [POINT DELAY]` prints each change that it is about to make below
PLACE. It kills itself DELAY seconds after it has announced the change with the number POINT.
"""

import itertools
import os
import signal
import sys
import threading
from pathlib import Path

import textfeed
from textfeed import Build, Label, Text

WORKERS = 2
_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link"}


def _build(place):
    return Build(cache=place / "cache", chunk_bytes=8_000, workers=WORKERS)


def encoded(inputs, place, *, pretrained):
    features = {"text": Text(inputs / "tokenizer.json")} if pretrained else {"text": Text(), "y": Label()}
    return textfeed.read(inputs / "train.jsonl").encode(features, _build(place))


def _saved(dataset, place):
    dataset.save(place / "saved", _build(place), overwrite=True)
    return place / "saved"


WORKS = {
    "cache-learned": lambda *at: encoded(*at, pretrained=False).report.folder,
    "cache-pretrained": lambda *at: encoded(*at, pretrained=True).report.folder,
    "save-learned": lambda inputs, place: _saved(encoded(inputs, inputs, pretrained=False), place),
    "save-pretrained": lambda inputs, place: _saved(encoded(inputs, inputs, pretrained=True), place),
}


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _watch(place, point, delay):
    numbers = itertools.count()

    def hook(event, arguments):
        is_change = event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if not is_change or not str(arguments[0]).startswith(str(place)):
            return
        os.write(1, f"{event} {arguments[event == 'os.rename']}\n".encode())
        if next(numbers) == point:
            if not delay:
                _die()
            threading.Timer(delay, _die).start()  # The interpreter waits for it before it exits.

    sys.addaudithook(hook)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    work, inputs, place, *when = sys.argv[1:]
    _watch(place, *((int(when[0]), float(when[1])) if when else (None, 0)))
    WORKS[work](Path(inputs), Path(place))
