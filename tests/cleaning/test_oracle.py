import math
import random

import pytest

import textfeed
from tests.cleaning.reference import matches_of

pytestmark = pytest.mark.slow


def test_clusters_agree_with_datatroves_within_sampling_error(tmp_path, monkeypatch):
    minhash = pytest.importorskip("datatrove.pipeline.dedup.minhash")
    import xxhash
    from datatrove.data import Document

    # It hands strings to xxhash, whose later versions take only bytes.
    monkeypatch.setattr(
        "datatrove.utils.hashes.xxhash.xxhash64", lambda text: xxhash.xxh64_intdigest(text.encode())
    )
    rng, families, edits = random.Random(0), 300, [0, 1, 2, 3, 30]

    def word():
        return "".join(rng.choices("bcdfghklmnpqrstvwxz", k=7))

    texts = []
    for count in edits:  # Each family has an original, and two copies with that many other words.
        for _ in range(families):
            original = [word() for _ in range(60)]
            texts.append(" ".join(original))
            for spell in str.upper, "{},".format:
                changed = rng.sample(range(60), count)
                texts.append(
                    "  ".join(spell(word() if at in changed else each) for at, each in enumerate(original))
                )

    documents = [Document(text, str(row)) for row, text in enumerate(texts)]
    signatures, pairs, clusters = (str(tmp_path / name) for name in "abc")
    minhash.MinhashDedupSignature(signatures).run(documents)
    for band in range(14):
        minhash.MinhashDedupBuckets(signatures, pairs).run(None, band, 14)
    minhash.MinhashDedupCluster(pairs, clusters, save_cluster_id=True).run()
    list(minhash.MinhashDedupFilter(clusters, load_cluster_ids=True).run(documents))
    firsts, theirs = {}, {}
    for row, document in enumerate(documents):
        cluster = document.metadata.get("minhash_cluster_id", -1)
        if cluster >= 0 and firsts.setdefault(cluster, row) != row:
            theirs[row] = firsts[cluster]

    ours = matches_of(textfeed.read([{"text": text} for text in texts]).dedup("text", near=True))
    assert all(row // 3 == first // 3 for found in (ours, theirs) for row, first in found.items())
    for level, count in enumerate(edits):
        one, other = (sum(row // (3 * families) == level for row in found) for found in (ours, theirs))
        share = (one + other) / (4 * families)
        assert abs(one - other) <= 3.5 * math.sqrt(4 * families * share * (1 - share))
        assert (0 < share < 1) == (count in (1, 2, 3))
