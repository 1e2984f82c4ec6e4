"""Repositories as files, card, config and rows. `test_hub_oracle.py` checks that `datasets` gives those."""


def named(*paths):
    """Files with one row each, whose text is the file's path."""
    return {path: [{"text": path}] for path in paths}


def layout(paths, card=None, config=None, **splits):
    rows = {split: [{"text": path} for path in files.split()] for split, files in splits.items()}
    return named(*paths.split()), card, config, rows


def options(path, content, rows, info=None, **given):
    card = {"configs": [{"config_name": "default", "data_files": path, **given}]}
    return (
        {path: content},
        card | ({"dataset_info": {"features": info}} if info else {}),
        None,
        {"train": rows},
    )


def configs(**files):
    return {"configs": [{"config_name": name, "data_files": each} for name, each in files.items()]}


WITHOUT_A_CARD = {
    "eval": layout("train.parquet eval.parquet", train="train.parquet", test="eval.parquet"),
    "sets": layout(
        "data/train_set/a.parquet data/test_set/a.parquet",
        train="data/train_set/a.parquet",
        test="data/test_set/a.parquet",
    ),
    "years": layout(
        "data/train/a.parquet data/test/2023/a.parquet",
        train="data/train/a.parquet",
        test="data/test/2023/a.parquet",
    ),
    "full": layout("full.parquet train.parquet test.parquet", train="train.parquet", test="test.parquet"),
    "languages": layout("de/train.csv en/train.csv", train="de/train.csv en/train.csv"),
    "unnamed": layout("b.txt contest.txt .a.txt __b/c.txt", train="b.txt contest.txt"),
    "shards": layout(
        "data/x_y-00000-of-00001-ab.parquet test.parquet", x_y="data/x_y-00000-of-00001-ab.parquet"
    ),
}

NUMBERS = [{"text": "abc"[number], "n": number} for number in range(3)]
STARS = [{"name": "stars", "dtype": {"class_label": {"names": {"0": "1", "1": "2", "2": "3"}}}}]
TEXT = [{"name": "text", "dtype": "string"}]
OTHERS = {
    "embeddings": layout("train.jsonl test.jsonl embeddings.parquet", train="train.jsonl", test="test.jsonl"),
    "default": layout("a.jsonl b.parquet", configs(default="a.jsonl", other="b.parquet"), train="a.jsonl"),
    "dev": layout("dev.jsonl validation.jsonl", validation="validation.jsonl dev.jsonl"),
    "parts": layout(
        "default/train-part0/0000.parquet default/train-part1/0000.parquet",
        train="default/train-part0/0000.parquet default/train-part1/0000.parquet",
    ),
    "space": layout(
        "a.csv b.csv", configs(**{"one": "a.csv", "and (two)": "b.csv"}), "and (two)", train="b.csv"
    ),
    "settings": (
        named("a.txt", "b.txt") | {".huggingface.yaml": "configs: [{config_name: x, data_files: b.txt}]"},
        configs(default="a.txt"),
        None,
        {"train": [{"text": "b.txt"}]},
    ),
    "filters": options("a.parquet", NUMBERS, NUMBERS[1:], filters=[["n", ">", 0]]),
    "either": options(
        "a.parquet",
        NUMBERS,
        [{"text": "a"}, {"text": "c"}],
        filters=[[["n", "==", 0]], [["text", "in", ["c"]]]],
        columns=["text"],
    ),
    "sep": options("a.csv", "text;n\na,b;1\n", [{"text": "a,b", "n": 1}], sep=";"),
    "tab": options("a.csv", "text\tn\na,b\t1\n", [{"text": "a,b", "n": 1}], sep="\\t"),
    "names": options("a.tsv", '"a"\t1\n', [{"text": '"a"', "n": 1}], names=["text", "n"], quoting=3),
    "renamed": options("a.csv", "x,y\na,0\n", NUMBERS[:1], column_names=["text", "n"], header=0),
    "skiprows": options("a.csv", "Title\ntext,n,m\na,0,1\n", NUMBERS[:1], skiprows=1, usecols=["text", "n"]),
    "types": options(
        "a.csv",
        "a,b,c,d,e\n1,0.5,True,1,0x1\n-2,NA,false,x,2\n",
        [
            {"a": 1, "b": 0.5, "c": True, "d": "1", "e": "0x1"},
            {"a": -2, "b": None, "c": False, "d": "x", "e": "2"},
        ],
    ),
    "signs": options("a.csv", "a,b\n+,+1\n2,2\n", [{"a": "+", "b": 1}, {"a": "2", "b": 2}]),
    "no_nulls": options("a.csv", "a\n1\nNA\n", [{"a": "1"}, {"a": "NA"}], keep_default_na=False),
    "declared": options("a.csv", "text,n\n007,1\n", [{"text": "007"}], features=TEXT),
    "ids": options("a.csv", "stars\n1\n2\n", [{"stars": 1}, {"stars": 2}], info=STARS),
    "classes": options("a.csv", "stars\n1\n2\n", [{"stars": 0}, {"stars": 1}], features=STARS),
    "cast": options("a.jsonl", [{"text": 1}], [{"text": "1"}], info=TEXT),
    "field": options("a.json", '{"v": 1, "data": [{"text": "a"}]}', [{"text": "a"}], field="data"),
    "array": options("a.jsonl", '[{"text": "a"}]', [{"text": "a"}]),
    "lines": options("a.json", '{"m": [{"a": 1}]}\n', [{"m": [{"a": 1}]}]),
    "object": options("a.json", '{"m": [\n {"a": 1}\n]}', [{"m": [{"a": 1}]}]),
    "indented": options("a.json", '{\n "a": ["x", "y"]\n}\n', [{"a": ["x", "y"]}]),
    "blanks": options("a.jsonl", '\ufeff\n\n{"a": 1}\r\n\n{"a": 2}', [{"a": 1}, {"a": 2}]),
    "documents": options("a.txt", "a\nb", [{"text": "a\nb"}], sample_by="document"),
    "paragraphs": options("a.txt", "a\nb\n\nc", [{"text": "a\nb"}, {"text": "c"}], sample_by="paragraph"),
    "latin": options(
        "a.txt", b"\xe9\n\nb\n", [{"text": "é"}, {"text": ""}, {"text": "b"}], encoding="latin-1"
    ),
    "zip": options("a.zip", {"x/b.csv": NUMBERS[1:], "x/a.csv": NUMBERS[:1]}, NUMBERS),
    "agreeing": (
        {"train.csv": "id\nx\n", "test.csv": "id\n1\n"},
        None,
        None,
        {"train": [{"id": "x"}], "test": [{"id": "1"}]},
    ),
}
