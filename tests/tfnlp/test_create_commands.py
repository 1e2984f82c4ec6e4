"""Both commands on small inputs. `test_create_oracle.py` compares them with TF-NLP's scripts."""

import gzip
import json
import pickle
import random
import shlex
import string
from pathlib import Path

import fsspec
import numpy as np
import pytest

import textfeed
from textfeed.cli import main
from textfeed.tfnlp.create import pretraining
from textfeed.tfnlp.create.pretraining import Part, RecordMaker
from textfeed.tfnlp.pretraining_task import Pretraining
from textfeed.tfnlp.tokenization import bert_text

LETTERS = string.ascii_lowercase
NUMBERS = [f"w{number}" for number in range(3000)]
VOCAB = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *LETTERS,
    *(f"##{each}" for each in LETTERS),
    *".:[]()",
]
VOCAB += NUMBERS
CLS, SEP, MASK = 2, 3, 4
PRETRAIN = "create-pretraining-data --vocab_file=vocab.txt --input_file=docs.txt --max_seq_length=32"
FINETUNE = "create-finetuning-data --vocab_file=vocab.txt --meta_data_file_path=meta.json"
TRAIN = f"{FINETUNE} --train_data_output_path=train"
SQUAD = f"{TRAIN} --fine_tuning_task_type=squad --squad_data_file=squad.json"


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, capsys):
    """In docs.txt no word comes twice, and they are in order, 60 to a document."""
    monkeypatch.chdir(tmp_path)
    Path("vocab.txt").write_text("\n".join(VOCAB))
    chance = random.Random(0)
    ends = ["\n\n" if number % 60 == 59 else chance.choice("     \n") for number in range(len(NUMBERS))]
    Path("docs.txt").write_text("".join(map(str.__add__, NUMBERS, ends)))

    def run(line, code=0):
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert status == code, printed
        return printed.err

    return run


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(pretraining, "_WINDOW_TOKENS", 32 * 100)


def rows(path):
    return list(textfeed.read(path, format="tfrecord"))


def words(row):
    return " ".join(VOCAB[each] for each in row["input_ids"] if each).replace(" ##", "")


def unmasked(row):
    ids = np.array(row["input_ids"])
    count = int(sum(row["masked_lm_weights"]))
    ids[row["masked_lm_positions"][:count]] = row["masked_lm_ids"][:count]
    return ids[: sum(row["input_mask"])], count


def test_records_hold_pairs_of_the_text_and_the_originals_number_of_masks(run, small_windows):
    run(f"{PRETRAIN} --output_file=out --max_predictions_per_seq=4 --dupe_factor=3")
    seen = set()
    for row in rows("out"):
        ids, count = unmasked(row)
        middle = list(ids).index(SEP)
        first, second = ids[1:middle] - VOCAB.index("w0"), ids[middle + 1 : -1] - VOCAB.index("w0")
        assert (ids[0], ids[-1]) == (CLS, SEP)
        assert row["segment_ids"] == [0] * (middle + 1) + [1] * (len(second) + 1) + [0] * (32 - len(ids))
        assert count == min(4, max(1, round(len(ids) * 0.15)))
        assert row["masked_lm_positions"] == sorted(set(row["masked_lm_positions"][:count])) + [0] * (
            4 - count
        )
        assert set(np.diff(first)) | set(np.diff(second)) <= {1}
        assert row["next_sentence_labels"] == (first[0] // 60 != second[0] // 60)
        seen.add(first[0] // 60)
    assert seen == set(range(50))


def test_case_61_labels_are_true_in_one_document_and_one_label_is_refused(run):
    Path("docs.txt").write_text("\n".join(NUMBERS[:6]))
    run(f"{PRETRAIN} --output_file=out --dupe_factor=30")
    follows = []
    for row in rows("out"):
        ids = list(unmasked(row)[0])
        follows.append(ids[ids.index(SEP) + 1] == ids[ids.index(SEP) - 1] + 1)
        assert row["next_sentence_labels"] == (not follows[-1])
    assert set(follows) == {False, True}
    Path("docs.txt").write_text("\n\n".join(NUMBERS[:6]))
    assert "labelled random" in run(f"{PRETRAIN} --output_file=none", code=1)
    assert not Path("none").exists()


def test_a_document_that_outlasts_many_windows_comes_once_in_a_pass(run, small_windows):
    Path("docs.txt").write_text("\n".join(NUMBERS))
    run(f"{PRETRAIN} --output_file=out --dupe_factor=3 --short_seq_prob=0")
    assert sum(unmasked(row)[0][1] == VOCAB.index("w0") for row in rows("out")) == 3


def test_the_seed_decides_the_bytes_and_the_workers_do_not(run, small_windows):
    for name, flags in {"one": "--workers=1", "five": "--workers=5", "other": "--random_seed=1"}.items():
        run(f"{PRETRAIN} --output_file={name} --gzip_compress {flags}")
    assert Path("one").read_bytes() == Path("five").read_bytes() != Path("other").read_bytes()


def test_the_parts_make_up_the_pass_that_a_loader_gives(small_windows, monkeypatch):
    data = textfeed.read("docs.txt").encode(text=bert_text("vocab.txt"))
    task = Pretraining(seq_length=32, max_predictions=5, rows="sentences", pairs="next_sentence")
    maker = RecordMaker(data, task, 7, files=1, v2_names=True, compress=False)
    copy, parts = pickle.loads(pickle.dumps(maker)), [Part(1, window) for window in range(maker.windows)]
    assert len(parts) > 3
    assert [copy(part) for part in reversed(parts)] == [maker(part) for part in parts][::-1]

    monkeypatch.undo()
    whole = RecordMaker(data, task, 7, files=1, v2_names=True, compress=False)
    (path := data.rows.store.folder.parent / "out").write_bytes(b"".join(whole(Part(1, 0)).partitions[0]))
    loader = textfeed.Loader(data, 1, task=task, shuffle=True, seed=7, pad_to_multiple=32).at_epoch(1)
    assert [row["input_word_ids"] for row in rows(path)] == [
        each["input_word_ids"][0].tolist() for each in loader
    ]


def test_several_outputs_take_turns_packed_or_not(run, small_windows):
    run(f"{PRETRAIN} --output_file=all")
    run(f"{PRETRAIN} --output_file=new/0.gz,new/1.gz,new/2.gz --gzip_compress")
    for number in range(3):
        assert rows(f"new/{number}.gz") == rows("all")[number::3]
    run(f"{PRETRAIN} --output_file=packed --gzip_compress")
    assert gzip.decompress(Path("packed").read_bytes()) == Path("all").read_bytes()


def test_lists_patterns_and_urls_name_the_same_text(run, tmp_path):
    text, memory = Path("docs.txt").read_text(), fsspec.filesystem("memory")
    Path("part-1.txt").write_text(text[: text.index("w600")])
    Path("part-2.csv").write_text(text[text.index("w600") :])
    url = f"memory://{tmp_path.name}"
    memory.pipe({f"{url}/docs": text.encode(), f"{url}/vocab": Path("vocab.txt").read_bytes()})
    run(f"{PRETRAIN} --output_file=whole")
    run(f"{PRETRAIN} --input_file=part-1.*,part-2.csv, --output_file=parts")
    run(f"{PRETRAIN} --input_file={url}/docs --vocab_file={url}/vocab --output_file={url}/out")
    assert Path("whole").read_bytes() == Path("parts").read_bytes() == memory.cat(f"{url}/out")
    assert "is an input" in run(f"{PRETRAIN} --input_file={url}/d* --output_file={url}/docs", 1)


def test_other_encodings_and_line_ends_have_flags(run):
    Path("old.txt").write_text(Path("docs.txt").read_text(), "utf-16", newline="\r")
    run(f"{PRETRAIN} --output_file=usual")
    run(f"{PRETRAIN} --output_file=old --input_file=old.txt --encoding=utf-16 --newline=cr")
    assert Path("old").read_bytes() == Path("usual").read_bytes()


@pytest.mark.parametrize(
    ("flags", "is_on"),
    [("--X", True), ("--X=True", True), ("--X true", True), ("-X=1", True), ("--flagfile=flags", True)]
    + [(off, False) for off in ("--X=False", "--X False", "--X --noX", "-noX", "--X=f")],
)
def test_a_boolean_has_absls_spellings(run, flags, is_on):
    Path("flags").write_text("# Names\n\n--use_v2_feature_names\n")
    run(f"{PRETRAIN} {flags.replace('X', 'use_v2_feature_names')} --output_file out -dupe_factor 1")
    assert ("input_word_ids" in rows("out")[0], "segment_ids" in rows("out")[0]) == (is_on, not is_on)


def test_special_tokens_in_a_text_are_text_and_a_word_has_400_characters():
    text = bert_text("vocab.txt")
    assert text.vocab.decode(text.encode("[MASK]")) == ["[", "m", "##a", "##s", "##k", "]"]
    assert [len(text.encode("a" * length)) for length in (400, 401)] == [400, 1]


def test_a_saved_dataset_keeps_the_originals_rules():
    textfeed.read("docs.txt").encode(text=bert_text("vocab.txt")).save("saved")
    assert textfeed.open("saved").features["text"].encode("É \ue000") == [VOCAB.index("e"), 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input_file=blank.txt", "has no text"),
        ("--input_file=empty.txt", "has no text"),
        ("--input_file=docs.txt,nothing-*", "no file matches nothing-*"),
        ("--input_file=latin.txt", "latin.txt, line 2"),
        ("--max_ngram_size=3", "needs --do_whole_word_mask"),
        ("--sp_model_file=sp.model", "does not apply to --tokenization=WordPiece"),
        ("--tokenization=SentencePiece --vocab_file=", "needs --sp_model_file"),
        ("--tokenization=SentencePiece --vocab_file= --sp_model_file=docs.txt", "SentencePiece model"),
        ("--vocab_file=plain.txt", "has no [MASK]"),
        ("--vocab_file=none.txt", "no such file"),
        ("--output_file=out,./out", "given for two outputs"),
        ("--output_file=docs.txt", "is an input"),
        ("--input_file=d*.txt --output_file=docs.txt", "is an input"),
        ("--address=head:6379", "needs executor='ray'"),
        ("--output_file=.", "is a folder"),
        ("--output_file=out.gz", "needs --gzip_compress"),
        ("--masked_lm_prob=15", "--masked_lm_prob"),
        ("--do_lower_case=perhaps", "--do_lower_case"),
    ],
)
def test_pretraining_refuses(run, flags, message):
    files = {"blank.txt": b"\n \n", "empty.txt": b"", "latin.txt": b"a\n\xe9\n"}
    for name, content in (files | {"plain.txt": "\n".join(VOCAB[:4]).encode()}).items():
        Path(name).write_bytes(content)
    assert message in run(f"{PRETRAIN} --output_file=out {flags}", 1 + ("--" in message))
    assert not list(Path().glob("*out*"))


def meta():
    return json.loads(Path("meta.json").read_text())


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("task", ["CoLA", "QNLI", "QQP", "RTE", "WNLI", "STS-B", "MNLI"])
def test_glue_comes_from_its_files_in_their_order(run, shared_data, task):
    folder, name = shared_data / "glue" / task, f"glue/{task.lower().replace('-', '')}"
    run(f"{FINETUNE} --classification_task_name={task} --input_data_dir={folder} --eval_data_output_path=dev")
    source = textfeed.load(name, split="validation" + "_matched" * (task == "MNLI"), manual_dir=folder)
    source, written = sorted(source, key=lambda row: row["idx"]), rows("dev")
    assert [row["label_ids"] for row in written] == [row["label"] for row in source]
    assert [row["example_id"] for row in written] == list(range(meta()["eval_data_size"]))
    keys = ("premise", "question", "question1", "sentence1", "sentence")
    first = bert_text("vocab.txt").encode(next(source[0][key] for key in keys if key in source[0]))
    assert written[0]["input_ids"][1:9] == first[:8]
    assert meta()["task_type"] == ("bert_regression" if task == "STS-B" else "bert_classification")


def test_imdb_has_no_line_breaks(run):
    write("imdb [1]/train/neg/0_1.txt", "bad<br />film\n")
    write("imdb [1]/train/pos/0_9.txt", "good")
    run(f"{TRAIN} --classification_task_name=IMDB '--input_data_dir=imdb [1]'")
    found = [(words(row), row["label_ids"]) for row in rows("train")]
    assert found == [("[CLS] bad film [SEP]", 0), ("[CLS] good [SEP]", 1)]


@pytest.mark.parametrize(
    ("task", "example", "text", "label"),
    [
        ("BoolQ", {"passage": "b", "question": "a", "label": True}, "a [SEP] b", 1),
        ("CB", {"premise": "a", "hypothesis": "b", "label": "neutral"}, "a [SEP] b", 2),
        ("WIC", {"word": "c", "sentence1": "a", "sentence2": "b", "label": False}, "c : a [SEP] b", 0),
    ],
)
def test_super_glue_comes_from_its_files(run, task, example, text, label):
    write("task/train.jsonl", json.dumps(example))
    write("task/test.jsonl", json.dumps({key: example[key] for key in example if key != "label"}))
    run(f"{TRAIN} --classification_task_name={task} --input_data_dir=task --test_data_output_path=test")
    found = [(words(row), row["label_ids"]) for row in rows("train") + rows("test")]
    assert found == [(f"[CLS] {text} [SEP]", label), (f"[CLS] {text} [SEP]", 0)]


@pytest.fixture
def reviews(monkeypatch, tmp_path):
    """A builder of the user's, which `module_import` finds."""
    module = tmp_path.name
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(textfeed.tfds.loading, "CLASSES", classes := {})
    monkeypatch.setattr(textfeed.tfds.generated, "CLASSES", classes)
    Path(f"{module}.py").write_text("""
import numpy as np
from textfeed import tfds

class Reviews(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"text": tfds.features.Text(), "title": tfds.features.Text(), "stars": np.float32}
        features["label"] = tfds.features.ClassLabel(names=["bad", "good", "fine"])
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        return {"train": self._generate_examples(), "test": self._generate_examples()}

    def _generate_examples(self):
        for label, text in enumerate("abc", -1):
            yield text, {"text": text, "title": "t", "label": label, "stars": label + 1.5}
""")
    return f"{TRAIN} --tfds_params=dataset=reviews,module_import={module}"


def test_tfds_params_choose_columns_and_rows(run, reviews):
    more = "text_b_key=title,test_text_key=title,weight_key=stars,skip_label=-1,test_label=2"
    run(f"{reviews},{more} --test_data_output_path=test")
    found = sorted((words(row), row["label_ids"], row["weight"]) for row in rows("train"))
    assert found == [("[CLS] b [SEP] t [SEP]", 0, 1.5), ("[CLS] c [SEP] t [SEP]", 1, 2.5)]
    assert [(words(row), row["label_ids"]) for row in rows("test")] == [("[CLS] t [SEP] t [SEP]", 2)] * 3
    assert meta() == {
        "processor_type": "TFDS_reviews", "task_type": "bert_classification", "num_labels": 3,
        "has_sample_weights": True, "max_seq_length": 128, "train_data_size": 2, "test_data_size": 3,
    }  # fmt: skip


def test_regression_keeps_fractions(run, reviews):
    run(f"{reviews},label_key=stars --fine_tuning_task_type=regression")
    assert sorted(row["label_ids"] for row in rows("train")) == [0.5, 1.5, 2.5]
    assert (meta()["task_type"], meta()["label_type"]) == ("bert_regression", "float")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", "skip_label=-1"),
        (",label_key=stars", "is_regression=true"),
        (",label_key=stars,is_regression=true,label_type=int", "int64"),
        (",text_key=body", "has only"),
        (",textkey=body", "The keys are"),
        (",skip_label=none", "skip_label"),
        (",dev_split= --eval_data_output_path=dev", "has no eval set"),
    ],
)
def test_tfds_params_refuse(run, reviews, more, message):
    assert message in run(reviews + more, 1)


def write_squad(context, *answers):
    questions = [{"id": f"q{n}", "question": "q", "answers": each} for n, each in enumerate(answers)]
    write("squad.json", json.dumps({"data": [{"paragraphs": [{"context": context, "qas": questions}]}]}))


def test_an_answer_is_its_own_tokens_or_else_the_words_around_it(run):
    spans = [("ab", 3), ("ef", 11), ("cd", 0), ("cd)", 7), ("x", 99)]
    write_squad("x (ab.cd) defg y", *([{"text": text, "answer_start": start}] for text, start in spans))
    assert "Warning: 2 question(s) are left out, the first being 'q2'" in run(SQUAD)
    cut = [row["input_ids"][row["start_positions"] : row["end_positions"] + 1] for row in rows("train")]
    assert [words({"input_ids": ids}) for ids in cut] == ["ab", "defg", "cd )"]


@pytest.mark.parametrize(
    ("context", "answers", "message"),
    [
        ("a b", [], "--version_2_with_negative"),
        (None, [{"text": "a", "answer_start": 0}], "'q0' has None in place of a text"),
        ("a b", [{"text": "a", "answer_start": "0"}], "'q0' has the answer_start '0'"),
    ],
)
def test_squad_refuses(run, context, answers, message):
    write_squad(context, answers)
    assert message in run(SQUAD, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SQUAD} --classification_task_name=MRPC", "--classification_task_name does not apply"),
        (f"{TRAIN} --classification_task_name=MRPC --mnli_type=matched", "--mnli_type does not apply"),
        (f"{TRAIN} --doc_stride=64", "--doc_stride does not apply"),
        (f"{TRAIN} --noxlnet_format", "--xlnet_format does not apply"),
        (f"{TRAIN} --tfds_params=dataset=snli --input_data_dir=.", "--input_data_dir does not apply"),
        (f"{TRAIN} --fine_tuning_task_type=regression", "needs --tfds_params"),
        (f"{TRAIN} --classification_task_name=XNLI", "needs --input_data_dir"),
        (FINETUNE, "name an output"),
    ],
)
def test_a_flag_that_cannot_apply_is_an_error(run, line, message):
    assert message in run(line, 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--eval_data_output_path=dev", "dev-en.tsv, line 1"),
        ("--test_data_output_path=test", "needs {}"),
        ("--test_data_output_path=test-{}", "test-ar.tsv does not exist"),
        ("--meta_data_file_path=train", "two outputs"),
    ],
)
def test_after_a_failure_there_is_no_output(run, flags, message):
    write("panx/train-en.tsv", "a\tO\n")
    write("panx/dev-en.tsv", "a\tB-MISC\n")
    assert message in run(f"{TRAIN} --fine_tuning_task_type=tagging --input_data_dir=panx {flags}", 1)
    assert sorted(path.name for path in Path().iterdir()) == ["docs.txt", "panx", "vocab.txt"]
