"""Removing duplicates and contamination, from a file to the kept rows. Rates are per CPU-second.

MinHash finds a doubtful pair only by chance, and each tool cuts words in its own way. So that all sides must
keep the same rows, each document's words are shuffled, and then clear copies are planted.
"""

from __future__ import annotations

import itertools
import json
import random
import re
import string
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import FLAT, OURS, Job, Limit, Ratio, Side

RENSA, DATATROVE, POLARS = "rensa, signatures alone", "datatrove", "Polars, writing nothing"
DATATROVE_MEGABYTES, MEGABYTES, SCALES = 5, 100, (1, 10, 50)
BANDS, HASHES, SHINGLE, RUN, ITEMS = 14, 8, 5, 13, 200
_WORD = re.compile("[a-z0-9]+")


def _planted(corpus: Corpus, megabytes: float = float("inf")) -> tuple[Path, Path]:
    """Documents, of which a tenth are near copies and a twentieth quote an item; and the file of items."""
    rng, path = random.Random(0), corpus.scratch / f"planted-{megabytes}.jsonl"
    items = [
        " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(40)) for _ in range(ITEMS)
    ]

    def documents(lines: Iterable[str]) -> Iterator[str]:
        for words in (json.loads(line)["text"].split() for line in lines):
            if len(set(_WORD.findall(" ".join(words).lower()))) > max(100, len(words) / 4):
                rng.shuffle(words)
                words += rng.choice(items).split()[:20] * (rng.random() < 0.05)
                yield (text := " ".join(words))
                if rng.random() < 0.1:
                    yield text.replace("the", "The").replace(" ", ", ", 5) + " Edited."

    with corpus.file("lm.jsonl").open(encoding="utf-8") as lines, path.open("w") as file:
        for number, text in enumerate(documents(lines)):
            if file.write(json.dumps({"id": number, "text": text}) + "\n") and file.tell() > megabytes * 1e6:
                break
    (benchmark := corpus.scratch / "items.txt").write_text("\n".join(items))
    return path, benchmark


def near_job(corpus: Corpus) -> Job:
    sides = [Side(OURS, ours, {"step": "near"}), Side(RENSA, rensa, peer="rensa")]
    return Job("Near duplicates", _planted(corpus)[0], "MB/CPU-s", sides, [Ratio(RENSA, 3, 8)])


def near_datatrove_job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, {"step": "near"}),
        Side(DATATROVE, datatrove_near, peer="datatrove", needs=["spacy"]),
    ]
    file = _planted(corpus, DATATROVE_MEGABYTES)[0]
    return Job("Near duplicates in a small file", file, "MB/CPU-s", sides, [Ratio(DATATROVE, 30)])


def decontaminate_job(corpus: Corpus) -> Job:
    peer = Side(DATATROVE, datatrove_filter, peer="datatrove", needs=["spacy"])
    file, items = _planted(corpus, DATATROVE_MEGABYTES)
    sides, targets = [Side(OURS, ours, {"step": "decontaminate"}), peer], [Ratio(DATATROVE, 30, 100)]
    return Job("Decontamination of a small file", file, "MB/CPU-s", sides, targets, {"items": str(items)})


def exact_job(corpus: Corpus, name: str) -> Job:
    """A tenth of the rows are repeated."""
    rng, path = random.Random(0), corpus.scratch / f"repeats-in-{name}.jsonl"
    with corpus.file(name).open(encoding="utf-8") as lines, path.open("w", encoding="utf-8") as file:
        texts = [json.loads(line)["text"] if name.endswith("jsonl") else line for line in lines]
        texts += rng.choices(texts, k=len(texts) // 10)
        rng.shuffle(texts)
        file.writelines(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))
    writing = "Polars, writing the rows"
    sides = [
        Side(OURS, ours, {"step": "exact"}),
        Side(writing, polars, {"writes": True}, peer="polars"),
        Side(POLARS, polars, {"writes": False}, peer="polars"),
    ]
    return Job("Exact duplicates", path, "MB/CPU-s", sides, [Ratio(writing, 1, 2), Ratio(POLARS)])


def _measure(run: Run, work: Callable[[Path], Callable[[], Iterable[int]]]) -> dict[str, Any]:
    """`work` returns how to get the kept rows' ids. A first run on one row loads libraries and kernels."""
    from benchmarks.results import digest

    (small := run.scratch / "small.jsonl").write_text(json.dumps({"id": 0, "text": "To be or not to be"}))
    work(small)
    began = time.process_time()
    kept = work(run.file)
    seconds = time.process_time() - began
    run.stop()
    ids = list(kept())
    return {
        "seconds": seconds,
        "amount": run.file.stat().st_size / 1e6,
        "digest": digest([ids]),
        "kept": len(ids),
    }


def _cleaned(file: Path, step: str, items: Path | None) -> Any:
    import textfeed

    if step == "train":
        return textfeed.train_tokenizer(textfeed.read(file)).vocab
    if step == "decontaminate":
        return textfeed.read(file).decontaminate("text", against=textfeed.read(items), n=RUN)
    return textfeed.read(file).dedup("text", near=step == "near")


def ours(run: Run, step: str) -> dict[str, Any]:
    return _measure(
        run, lambda file: partial(_cleaned(file, step, run.options.get("items")).__getitem__, "id")
    )


def polars(run: Run, writes: bool) -> dict[str, Any]:
    import polars as pl

    def work(file: Path) -> Callable[[], Iterable[int]]:
        rows = pl.read_ndjson(file, schema={"id": pl.Int64, "text": pl.String})
        kept = rows.unique("text", keep="first", maintain_order=True)
        if writes:
            kept.write_ipc(run.scratch / f"{file.stem}.arrow")
        return kept["id"].to_list

    return _measure(run, work)


def rensa(run: Run) -> dict[str, Any]:
    import orjson
    from rensa import RMinHash, RMinHashLSH

    def shingles(line: bytes) -> list[str]:
        words = _WORD.findall(orjson.loads(line)["text"].lower())
        return list(map(" ".join, zip(*(words[start:] for start in range(SHINGLE)), strict=False)))

    def kept(signatures: list[Any]) -> Iterator[int]:
        index = RMinHashLSH(0.75, BANDS * HASHES, BANDS)
        for row, signature in enumerate(signatures):
            if not index.query(signature):
                yield row
            index.insert(row, signature)

    def work(file: Path) -> Callable[[], Iterable[int]]:
        with file.open("rb") as lines:
            return partial(kept, RMinHash.from_token_sets(map(shingles, lines), BANDS * HASHES, 1))

    return _measure(run, work)


def _documents(file: Path) -> Iterator[Any]:
    from datatrove.pipeline.readers import JsonlReader

    return JsonlReader(str(file.parent), glob_pattern=file.name).run()


def _mend_datatrove() -> None:
    """It hands strings to xxhash, whose later versions take only bytes."""
    import xxhash
    from datatrove.utils.hashes import xxhash as theirs

    theirs.xxhash64 = lambda text: xxhash.xxh64_intdigest(text.encode())


def datatrove_near(run: Run) -> dict[str, Any]:
    """Its four stages, each called directly. It keeps any row of a cluster, so the first is taken instead."""
    from datatrove.pipeline.dedup import minhash

    _mend_datatrove()

    def work(file: Path) -> Callable[[], Iterable[int]]:
        signatures, pairs, clusters = (str(run.scratch / file.stem / name) for name in "abc")
        minhash.MinhashDedupSignature(signatures).run(_documents(file))
        for band in range(BANDS):
            minhash.MinhashDedupBuckets(signatures, pairs).run(None, band, BANDS)
        minhash.MinhashDedupCluster(pairs, clusters, save_cluster_id=True).run()
        documents = list(_documents(file))
        list(minhash.MinhashDedupFilter(clusters, load_cluster_ids=True).run(documents))
        firsts: dict[Any, int] = {}
        for row, document in enumerate(documents):
            cluster = document.metadata.get("minhash_cluster_id", -1)
            firsts.setdefault(("alone", row) if cluster < 0 else cluster, row)
        return firsts.values

    return _measure(run, work)


def datatrove_filter(run: Run) -> dict[str, Any]:
    """Its indexer needs lighteval, so the index is made here, by its rules and before the timing."""
    import numpy as np
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.utils.text import ngrams, simplify_text

    _mend_datatrove()
    search = NGramsDecontFilter(str(run.scratch), NGramsDecontConfig(n_grams=RUN))
    items = Path(run.options["items"]).read_text().splitlines()
    runs = (
        each for item in items for each in ngrams(search.tokenizer.word_tokenize(simplify_text(item)), RUN)
    )
    np.array([search.hash_func(" ".join(each)) for each in runs], "<u8").tofile(
        run.scratch / "items.index.hashes"
    )
    return _measure(run, lambda file: [int(each.id) for each in search.run(_documents(file))].copy)


def sizes_job(corpus: Corpus, step: str) -> Job:
    """`--megabytes N` sets the smallest size. The largest needs three times its size on disk."""
    megabytes = corpus.megabytes or MEGABYTES
    small, *_, large = names = [f"{scale * megabytes:,g} MB" for scale in SCALES]
    sides = [
        Side(name, at_size, {"name": f"{scale}.txt"}, setups=[write_sizes])
        for name, scale in zip(names, SCALES, strict=True)
    ]
    targets = [
        Limit(large, "rate", 1 / FLAT**2, is_floor=True, relative_to=small),
        Limit(large, "memory MB", 1000),
    ]
    options = {"megabytes": megabytes, "step": step, "items": str(_planted(corpus, 0)[1])}
    title = f"{step}: paragraphs, repeated with their letters exchanged, at three sizes"
    return Job(title, corpus.file("en.txt", repeat=1), "MB/CPU-s", sides, targets, options)


def write_sizes(run: Run) -> None:
    rng, letters, content = random.Random(0), string.ascii_letters.encode(), run.file.read_bytes()
    for scale in SCALES:
        with (run.kept / f"{scale}.txt").open("wb") as output:
            while (left := int(scale * run.options["megabytes"] * 1e6) - output.tell()) > 0:
                exchanged = bytes(rng.sample(letters[:26], 26))
                part = content[: content.find(b"\n", left) + 1 or None]
                output.write(part.translate(bytes.maketrans(letters, exchanged + exchanged.upper())))


def at_size(run: Run, name: str) -> dict[str, Any]:
    run.file, options = run.kept / name, run.options
    figures = _measure(run, lambda file: [len(_cleaned(file, options["step"], options.get("items")))].copy)
    return {"seconds": figures["seconds"], "amount": figures["amount"]}


def copies_job(corpus: Corpus, step: str) -> Job:
    rows, names = corpus.rows or 1_000_000, ("copies", "distinct")
    sides = [Side(name, at_size, {"name": f"{name}.txt"}, setups=[write_copies]) for name in names]
    targets = [Limit(names[0], "rate", 1, is_floor=True, relative_to=names[1])]
    title = f"{step}: {rows:,} copies of one row, and as many distinct rows"
    return Job(
        title, corpus.file("en.txt", repeat=1), "MB/CPU-s", sides, targets, {"rows": rows, "step": step}
    )


def write_copies(run: Run) -> None:
    rows = run.options["rows"]
    for name, numbers in {"copies": itertools.repeat(0, rows), "distinct": range(rows)}.items():
        lines = (f"Row {number:07} of many has the number {number:07} and no other\n" for number in numbers)
        (run.kept / f"{name}.txt").write_text("".join(lines))


JOBS = {
    "dedup-near": near_job,
    "dedup-near-datatrove": near_datatrove_job,
    "dedup-exact": partial(exact_job, name="lm.jsonl"),
    "dedup-exact-short": partial(exact_job, name="docs.txt"),
    "decontaminate": decontaminate_job,
    **{f"dedup-copies-{step}": partial(copies_job, step=step) for step in ("exact", "near")},
    **{
        f"cleaning-large-{step}": partial(sizes_job, step=step)
        for step in ("exact", "near", "decontaminate", "train")
    },
}
