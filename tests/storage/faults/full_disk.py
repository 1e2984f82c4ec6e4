"""`full_disk.py INPUTS DISK`, where DISK is a small file system of its own.

Runs each work with ever more room until it succeeds. After each failure it frees the disk, runs the work
again and compares the result with a clean build. It prints the errors as JSON.
"""

import errno
import itertools
import json
import shutil
import sys
from pathlib import Path

import works

from textfeed.exporting import export

STEP = 5 * 4096


def exporting(inputs, place):
    export(works.encoded(inputs, inputs, pretrained=True), place / "out" / "ids.idx", special_tokens=False)
    return place / "out"


def failures(work, inputs, disk):
    place, ballast = disk / "place", disk / "ballast"
    clean = works.contents(work(inputs, place))
    for room in itertools.count(0, STEP):
        shutil.rmtree(place)
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free - room))
        try:
            assert works.contents(work(inputs, place)) == clean
            return
        except OSError as error:
            assert error.errno == errno.ENOSPC or "No space left" in str(error), error
            yield str(error)
        assert not [*place.glob("saved"), *place.glob("out/*"), *place.glob("cache/datasets/*/manifest.json")]
        ballast.unlink()
        assert works.contents(work(inputs, place)) == clean, room


if __name__ == "__main__":
    inputs, disk = map(Path, sys.argv[1:3])
    every = works.WORKS | {"export": exporting}
    errors = {}
    for name, work in every.items():
        (own := disk / name).mkdir()
        errors[name] = list(failures(work, inputs, own))
        shutil.rmtree(own)
    print(json.dumps(errors))
