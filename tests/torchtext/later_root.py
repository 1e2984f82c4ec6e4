"""Lays out real files as torchtext 0.18 leaves its downloads. A split that we lack is a copy of another."""

import csv
import io
import json
import tarfile
import zipfile


def packed(name, members):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
            for member, content in members.items():
                info = tarfile.TarInfo(member)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def lay_out(shared, root):
    def read(path):
        return (shared / path).read_bytes()

    def cells(path):
        return [line.split("\t") for line in read(path).decode().split("\n") if line]

    def tsv(rows):
        return "".join("\t".join(row) + "\n" for row in rows).encode()

    def put(dataset, name, content):
        (folder := root / "datasets" / dataset).mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(packed(name, content) if isinstance(content, dict) else content)

    def glue(folder, **others):
        splits = ("train", "dev", "test")
        return {
            f"{folder}/{each}.tsv": others.get(each) or read(f"glue/{folder}/{each}.tsv") for each in splits
        }

    for split in ("train", "test"):
        put("AG_NEWS", f"{split}.csv", read("ag_news/test.csv"))
        put("MRPC", f"msr_paraphrase_{split}.txt", read(f"glue/MRPC/msr_paraphrase_{split}.txt"))
    put("IMDB", "aclImdb_v1.tar.gz", read("imdb/aclImdb_sample.tar.gz"))
    for name in ("training", "validation", "mmt16_task1_test"):
        put("Multi30k", f"{name}.tar.gz", read(f"multi30k/{name}.tar.gz"))
    for side in ("de", "en"):  # It unpacks the archive's hidden `._test.de` as `test.de`.
        put("Multi30k", f"test.{side}", b"\0\5\x16\7Mac OS X\x80")
    sources = {"train": "test", "valid": "valid", "test": "test"}
    for size in (2, 103):
        files = {
            f"wikitext-{size}/wiki.{a}.tokens": read(f"wikitext-2/wiki.{b}.tokens")
            for a, b in sources.items()
        }
        put(f"WikiText{size}", f"wikitext-{size}-v1.zip", files)
    for split in sources:
        put("PennTreebank", f"ptb.{split}.txt", read(f"ptb/ptb.{split}.txt"))
    for split in ("train", "dev"):
        put("SQuAD1", f"{split}-v1.1.json", read("squad/xquad.en.json"))
        put("SQuAD2", f"{split}-v2.0.json", read(f"squad/{split}-v2.0.sample.json"))

    put("SST2", "SST-2.zip", glue("SST-2"))
    put("RTE", "RTE.zip", glue("RTE"))
    put("QNLI", "QNLIv2.zip", glue("QNLI", train=read("glue/QNLI/dev.tsv")))
    put("WNLI", "WNLI.zip", glue("WNLI", test=tsv(row[:3] for row in cells("glue/WNLI/dev.tsv"))))
    dev = cells("glue/CoLA/dev.tsv")
    parts = {
        "in_domain_train": cells("glue/CoLA/train.tsv"),
        "in_domain_dev": dev[:527],
        "out_of_domain_dev": dev[527:],
    }
    put(
        "CoLA",
        "cola_public_1.1.zip",
        {f"cola_public/raw/{name}.tsv": tsv(rows) for name, rows in parts.items()},
    )
    scored = tsv([*row[1:5], row[9], *row[7:9], *row[5:7]] for row in cells("glue/STS-B/dev.tsv")[1:])
    put(
        "STSB",
        "Stsbenchmark.tar.gz",
        {f"stsbenchmark/sts-{each}.csv": scored for each in ("train", "dev", "test")},
    )
    quoted = io.StringIO()
    csv.writer(quoted, delimiter="\t").writerows(
        [*cells("glue/QQP/dev.tsv"), [1, 2, 3, "Two\nlines?", "", 0]]
    )
    put("QQP", "quora_duplicate_questions.tsv", quoted.getvalue().encode())
    pairs = list(map(json.loads, read("snli/snli_1.0_dev.jsonl").splitlines()))
    names = ["gold_label", *(f"sentence{n}{kind}" for kind in ("_binary_parse", "_parse", "") for n in "12")]
    table = tsv([names, *([pair[name] for name in names] for pair in pairs)])
    splits = ("train", "dev_matched", "dev_mismatched")
    put("MNLI", "multinli_1.0.zip", {f"multinli_1.0/multinli_1.0_{each}.txt": table for each in splits})

    lines = read("ud_english_ewt/en_ewt-ud-dev.conllu").decode().split("\n")
    tagged = tsv(
        row[1:2] + row[3:5] for row in (line.split("\t") for line in lines if not line.startswith("#"))
    )
    put(
        "UDPOS",
        "en-ud-v2.zip",
        {f"en-ud-v2/en-ud-tag.v2.{each}.txt": tagged for each in ("train", "dev", "test")},
    )

    talks = {path.name: path.read_bytes() for path in sorted((shared / "iwslt2016/en-de").iterdir())}
    inner = packed(".tgz", {f"en-de/{name}": content for name, content in talks.items()})
    put("IWSLT2016", "2016-01.tgz", {"2016-01/texts/en/de/en-de.tgz": inner})
    five = "DeEnItNlRo"
    inner = packed(
        ".tgz", {f"{five}-{five}/{name.replace('T16', 'T17')}": each for name, each in talks.items()}
    )
    put("IWSLT2017", "2017-01-trnmted.tgz", {f"2017-01-trnmted/texts/{five}/{five}/{five}-{five}.tgz": inner})
