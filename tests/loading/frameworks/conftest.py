import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import textfeed

# No library is to look for accelerators or cloud storage.
os.environ.update(JAX_PLATFORMS="cpu", NO_GCE_CHECK="true", KERAS_BACKEND="tensorflow")

WORDS = [f"w{number}" for number in range(30)]


@pytest.fixture(scope="session")
def tokenizer():
    tokens = ["<|endoftext|>", "[UNK]", *WORDS]
    tokenizer = Tokenizer(models.WordLevel({token: at for at, token in enumerate(tokens)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(tokens[:2])
    return tokenizer


@pytest.fixture(scope="session")
def saved(tmp_path_factory, tokenizer):
    """41 documents of 1 to 15 words. The label is whether the first word is odd."""
    folder, random = tmp_path_factory.mktemp("documents"), np.random.default_rng(0)
    documents = [random.integers(30, size=random.integers(1, 16)) for _ in range(41)]
    rows = [
        {"text": " ".join(WORDS[word] for word in words), "label": int(words[0] % 2), "name": f"row {at}"}
        for at, words in enumerate(documents)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTFEED_HOME", str(folder / "home"))
        textfeed.read(rows).encode(text=textfeed.Text(tokenizer), label=textfeed.Label()).save(
            folder / "data"
        )
    return folder / "data"


@pytest.fixture
def documents(saved):
    return textfeed.open(saved)


@pytest.fixture
def plain():
    """Batches as lists, with all their attributes."""

    def one(batch):
        details = ("real", "rows", "sources", "boundaries", "loss_tokens", "truncated")
        items = dict(batch) | {f".{name}": getattr(batch, name) for name in details}
        return {key: np.asarray(value).tolist() for key, value in items.items()}

    return lambda batches: [one(batch) for batch in batches]


class Job:
    """Runs a script of jobs/ on the loopback interface. Each rank reports in lines of JSON."""

    def __init__(self, folder, data):
        self.folder, self.data = folder, data

    def free_port(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    def start(self, script, ranks, *arguments):
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--max-restarts=0"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={self.free_port()}", "--local-addr=127.0.0.1"]
        path = Path(__file__).parent / "jobs" / script
        return subprocess.Popen(
            [sys.executable, *(launcher if ranks > 1 else []), path, self.data, self.folder, *arguments],
            env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"},
        )

    def run(self, script, ranks, *arguments):
        with self.start(script, ranks, *arguments) as process:
            try:
                assert process.wait(timeout=600) == 0
            finally:
                process.terminate()

    def read(self, name):
        path = self.folder / name
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def job(tmp_path_factory, saved):
    return Job(tmp_path_factory.mktemp("job"), saved)
