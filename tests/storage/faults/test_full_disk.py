import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outcome(inputs, tmp_path_factory):
    """The disk, a tmpfs that only the program sees, and the errors of each work."""
    disk = tmp_path_factory.mktemp("disk")
    script = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"'
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, disk]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("`unshare` cannot make a mount namespace here")
    program = [sys.executable, Path(__file__).with_name("full_disk.py"), inputs, disk]
    done = subprocess.run([*mounted, *program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return disk, json.loads(done.stdout)


def test_a_full_disk_publishes_nothing_and_the_next_run_is_clean(outcome):
    assert all(len(errors) >= 2 for errors in outcome[1].values()), outcome


@pytest.mark.parametrize("work", ["export", "cache-learned", "save-pretrained"])
def test_the_error_says_where_the_disk_is_full(outcome, work):
    disk, errors = outcome
    assert [error for error in errors[work] if str(disk) not in error] == []
