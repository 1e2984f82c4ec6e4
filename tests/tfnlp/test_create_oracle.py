"""TF-NLP's scripts as the oracle. They run once, in `create_oracle_job.py`, cut off from the network."""

import contextlib
import itertools
import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import textfeed
from textfeed.cli import main
from textfeed.tfnlp.create import retrieval, tagging
from textfeed.tfnlp.tokenization import bert_text

pytestmark = pytest.mark.slow

WORDPIECE, SENTENCEPIECE = "--vocab_file=vocab.txt", "--tokenization=SentencePiece --sp_model_file=sp.model"
PASSES = 24
PRETRAINING = {
    "tokens": WORDPIECE,
    "words": f"{WORDPIECE} --do_whole_word_mask --max_seq_length=48 --short_seq_prob=0.3 "
    "--use_v2_feature_names",
    "ngrams": f"{WORDPIECE} --do_whole_word_mask=True --max_ngram_size=3 --max_predictions_per_seq=12",
    "pieces": f"{SENTENCEPIECE} --max_seq_length=256 --max_predictions_per_seq=60 --masked_lm_prob=0.2",
}
TRAIN, EVAL = "--train_data_output_path=OUT/train", "--eval_data_output_path=OUT/eval"
ALL = f"{TRAIN} {EVAL} --test_data_output_path=OUT/test-{{}}"
FOLDERS = "--eval_data_output_path=OUT --test_data_output_path=OUT"
NAMED, SQUAD = "--classification_task_name", f"{TRAIN} --fine_tuning_task_type=squad --squad_data_file"
FINETUNING = {
    "mrpc": f"{WORDPIECE} {NAMED}=MRPC {TRAIN} {EVAL} --test_data_output_path=OUT/test --max_seq_length=48",
    "squad-1": f"{WORDPIECE} {SQUAD}=squad/xquad.en.json --max_seq_length=384",
    "squad-2": f"{WORDPIECE} {SQUAD}=v2.json --version_2_with_negative --doc_stride=48 --max_query_length=12",
    "squad-xlnet": f"{SENTENCEPIECE} {SQUAD}=few.json --version_2_with_negative --xlnet_format",
    "udpos": f"{WORDPIECE} --fine_tuning_task_type=tagging --tagging_task_name=udpos {ALL} "
    "--input_data_dir=udpos --max_seq_length=64",
    "panx": f"{SENTENCEPIECE} --fine_tuning_task_type=tagging --input_data_dir=panx {ALL} "
    "--noonly_use_en_dev",
    "bucc": f"{WORDPIECE} --fine_tuning_task_type=retrieval --input_data_dir=bucc {FOLDERS} "
    "--max_seq_length=16",
    "tatoeba": f"{WORDPIECE} --fine_tuning_task_type=retrieval --retrieval_task_name=tatoeba "
    "--input_data_dir=tatoeba --test_data_output_path=OUT",
    "xnli": f"{SENTENCEPIECE} {NAMED}=XNLI --input_data_dir=xnli --xnli_language=de {ALL}",
    "paws": f"{WORDPIECE} {NAMED}=PAWS-X --input_data_dir=paws --pawsx_language=all {ALL}",
    "xtreme": f"{WORDPIECE} {NAMED}=XTREME-PAWS-X --input_data_dir=xtreme {ALL} "
    "--translated_input_data_dir=xtreme",
}
LOADERS = {
    "tokens": ["pretrain_dataloader", "BertPretrainDataConfig", {"max_predictions_per_seq": 20}],
    "words": [
        "pretrain_dataloader",
        "BertPretrainDataConfig",
        {"seq_length": 48, "max_predictions_per_seq": 20, "use_v2_feature_names": True},
    ],
    "gzip": ["pretrain_dataloader", "BertPretrainDataConfig", {"max_predictions_per_seq": 20}],
    "mrpc/train": ["sentence_prediction_dataloader", "SentencePredictionDataConfig", {"seq_length": 48}],
    "udpos/train": [
        "tagging_dataloader",
        "TaggingDataConfig",
        {"seq_length": 64, "include_sentence_id": True},
    ],
    "squad-1/train": ["question_answering_dataloader", "QADataConfig", {"seq_length": 384}],
}
TOKENIZERS = [
    (file, lower) for file in ("vocab.txt", "multilingual.txt", "sp.model") for lower in (True, False)
]
chance = random.Random(0)
ODD = [
    *"abAB .'[]Σσ:1,\t\x0b\x1c\x85\u2028\u0338\u0301é中\ue000\ufdd0İ\U0002b820\u200b",
    "[MASK]",
    "ΟΔΟΣ",
    "2000,",
]
TEXTS = [
    "".join(
        chance.choice([*ODD, *(chr(chance.randrange(0xD7FF)) for _ in range(6))]) for _ in range(length % 12)
    )
    for length in range(3000)
] + ["a" * 150, "a" * 400, "a" * 401]


def write(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")


def write_text(shared_data):
    import sentencepiece

    text = (shared_data / "wikitext-2" / "wiki.valid.tokens").read_text("utf-8")[:400_000]
    sections = re.split(r"\n =.*= \n", text.replace("<unk>", "Xylographers").replace(" , ", ", "))
    documents = ["\n".join(filter(str.strip, re.split(r"(?<= \.) |\n", each))) for each in sections]
    Path("docs.txt").write_text("\n\n".join(documents), "utf-8")
    sentencepiece.SentencePieceTrainer.train(
        input="docs.txt", model_prefix="sp", vocab_size=2000, pad_id=0, unk_id=1, bos_id=-1, eos_id=-1,
        control_symbols="[CLS],[SEP],[MASK]", split_by_unicode_script=False, split_by_number=False,
        minloglevel=2,
    )  # fmt: skip
    return [line for document in documents for line in document.split("\n") if line]


def write_squad(shared_data):
    """The original takes one answer for each question, as the training sets have."""
    Path("squad").symlink_to(shared_data / "squad")
    articles = json.loads(Path("squad/dev-v2.0.sample.json").read_text("utf-8"))["data"]
    for paragraph in (each for article in articles for each in article["paragraphs"]):
        for question in paragraph["qas"]:
            del question["answers"][1:]
    Path("v2.json").write_text(json.dumps({"data": articles}))
    Path("few.json").write_text(json.dumps({"data": [{"paragraphs": articles[0]["paragraphs"][:4]}]}))


def write_xtreme(shared_data, sentences):
    """English text in the layouts of the multilingual tasks."""
    tagged = textfeed.read(shared_data / "ud_english_ewt" / "en_ewt-ud-dev.conllu")
    tagged = itertools.cycle(row for row in tagged if max(map(len, row["form"])) < 40)
    for task, languages in tagging.LANGUAGES.items():
        tags = tagging.TAGS[task].split()
        for part, language in itertools.product(["train", "dev", "test"], languages.split()):
            lines = []
            for row in itertools.islice(tagged, 300 if language == "en" else 2):
                labels = row["upos"] if task == "udpos" else chance.choices(tags, k=len(row["upos"]))
                lines += [
                    *zip(
                        *[row["form"], labels][: 1 if (part, language) == ("test", "de") else 2], strict=True
                    ),
                    [],
                ]
            write(f"{task}/{part}-{language}.tsv", lines)

    def table(path, *cells, header=False):
        rows = [[chance.choice(cell) for cell in cells] for _ in range(200 if "xnli." in path else 5)]
        write(path, [["name"] * len(cells)] * header + rows)

    text, bits, other = sentences, "01", ["other"]
    for each in retrieval.LANGUAGES["tatoeba"].split():
        for side in (each, "en"):
            table(f"tatoeba/{each}-en.{side}", text)
            for part in ("dev", "test"):
                table(f"bucc/{each}-en.{part}.{side}", [f"{side}-{number:09}" for number in range(99)], text)
    xnli = "ar bg de el en es fr hi ru sw th tr ur vi zh".split()  # noqa: SIM905
    table("xnli/multinli/multinli.train.de.tsv", text, text, ["contradictory", "entailment"], header=True)
    for part in ("dev", "test"):
        relations = ["contradiction", "entailment", "neutral"]
        table(f"xnli/xnli.{part}.tsv", xnli, relations, *[other] * 4, text, text, other, header=True)
    for each in ("de", "en", "es", "fr", "ja", "ko", "zh"):
        for name in ("train", "translated_train", "dev_2k", "test_2k"):
            table(f"paws/{each}/{name}.tsv", other, text, text, bits, header=True)
        for part in ("dev", "test"):
            table(f"xtreme/{part}-{each}.tsv", text, text, bits)
        table(f"xtreme/translate-train/en-{each}-translated.tsv", other, other, text, text, bits)
        table(f"xtreme/translate-test/test-{each}-en-translated.tsv", other, other, text, text)


def pretraining(side, name, passes):
    files = ["--input_file=docs.txt", f"--output_file={side}/{name}"]
    return [*files, f"--dupe_factor={passes}", *PRETRAINING[name].split()]


def finetuning(side, name):
    return f"{FINETUNING[name]} --meta_data_file_path=OUT/meta.json".replace("OUT", f"{side}/{name}").split()


@pytest.fixture(scope="module")
def work(run_with_tf_nlp, tmp_path_factory, shared_data):
    from huggingface_hub import hf_hub_download

    folder, mrpc = tmp_path_factory.mktemp("oracle"), str(shared_data / "glue" / "MRPC")
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTFEED_HOME", str(folder / "home"))
        shutil.copy(hf_hub_download("google-bert/bert-base-uncased", "vocab.txt"), "vocab.txt")
        shutil.copy(
            hf_hub_download("google-bert/bert-base-multilingual-cased", "vocab.txt"), "multilingual.txt"
        )
        write_squad(shared_data)
        write_xtreme(shared_data, write_text(shared_data))
        for name in PRETRAINING:
            assert main(["create-pretraining-data", *pretraining("ours", name, PASSES)]) == 0
        packed = ["--gzip_compress", "--output_file=ours/gzip"]
        assert main(["create-pretraining-data", *pretraining("ours", "tokens", PASSES), *packed]) == 0
        for name in FINETUNING:
            files = [f"--input_data_dir={mrpc}"] * ("mrpc" in name)
            assert main(["create-finetuning-data", *finetuning("ours", name), *files]) == 0
        orders = {"mrpc": mrpc, "texts": TEXTS, "tokenizers": TOKENIZERS, "loaders": {}}
        orders["pretraining"] = [pretraining("theirs", name, 1) for name in PRETRAINING]
        orders["finetuning"] = [finetuning("theirs", name) for name in FINETUNING]
        for name, (*kind, settings) in LOADERS.items():
            packing = {"file_type": "tfrecord_compressed"} if name == "gzip" else {}
            orders["loaders"][name] = [
                *kind,
                {"input_path": f"ours/{name}", "seq_length": 128} | settings | packing,
            ]
        Path("theirs").mkdir()
        Path("orders.json").write_text(json.dumps(orders))
        run_with_tf_nlp("create_oracle_job.py")
    return folder


@pytest.fixture(scope="module")
def answers(work):
    return json.loads((work / "answers.json").read_text())


def records(path):
    table = textfeed.read(path, format="tfrecord").to_arrow().combine_chunks()
    columns = {
        name.replace("_word", "").replace("input_type", "segment"): table[name] for name in table.column_names
    }
    flat = {
        name: each.chunk(0).flatten() if each.type.num_fields else each.chunk(0)
        for name, each in columns.items()
    }
    return {name: np.asarray(values).reshape(len(table), -1) for name, values in flat.items()}


@pytest.mark.parametrize("number", range(len(TOKENIZERS)))
def test_the_ids_are_the_originals(work, answers, number):
    file, lower = TOKENIZERS[number]
    text = bert_text(
        **{"sp_model_file" if file.endswith(".model") else "vocab_file": work / file}, lower=lower
    )
    data = textfeed.read([{"text": each} for each in TEXTS]).encode(text=text)
    assert data.to_arrow()["text"].to_pylist() == answers["ids"][number]


def statistics(features, rows, mask_id, continues):
    ids, positions, hidden = (
        features[key][rows] for key in ("input_ids", "masked_lm_positions", "masked_lm_ids")
    )
    lengths, is_used = features["input_mask"][rows].sum(axis=1), features["masked_lm_weights"][rows] > 0
    shown = np.take_along_axis(ids, positions, 1)[is_used]
    return {
        "length": lengths.mean(),
        "spread of lengths": lengths.std(),
        "second segment": features["segment_ids"][rows].sum(axis=1).mean(),
        "random next": features["next_sentence_labels"][rows].mean(),
        "mask rate": is_used.sum() / lengths.sum(),
        "masked": (shown == mask_id).mean(),
        "kept": (shown == hidden[is_used]).mean(),
        "random": ((shown != mask_id) & (shown != hidden[is_used])).mean(),
        "place": (positions / lengths[:, None])[is_used].mean(),
        "neighbours": (np.diff(positions) == 1).sum() / is_used.sum(),
        "within words": continues[hidden[is_used]].mean(),
    }


@pytest.mark.parametrize("name", PRETRAINING)
def test_pretraining_records_agree_within_sampling_error(work, name):
    """Each of our passes is a sample of the size of the original's one, so their spread is the error."""
    ours, theirs = records(work / "ours" / name), records(work / "theirs" / name)
    assert {key: (each.dtype, each.shape[1]) for key, each in ours.items()} == {
        key: (each.dtype, each.shape[1]) for key, each in theirs.items()
    }
    text = bert_text(sp_model_file=work / "sp.model") if name == "pieces" else bert_text(work / "vocab.txt")
    facts = text.vocab["[MASK]"], ~text.codec.word_starts()
    count = len(ours["input_ids"])
    samples = [statistics(ours, rows, *facts) for rows in np.array_split(np.arange(count), PASSES)]
    assert len(theirs["input_ids"]) == pytest.approx(count / PASSES, rel=0.08)
    for key, value in statistics(theirs, slice(None), *facts).items():
        values = [sample[key] for sample in samples]
        assert value == pytest.approx(np.mean(values), abs=4 * np.std(values)), key


@pytest.mark.parametrize("name", FINETUNING)
def test_finetuning_records_and_meta_data_are_the_originals(work, name):
    ours, theirs = (sorted((work / side / name).iterdir()) for side in ("ours", "theirs"))
    assert [path.name for path in ours] == [path.name for path in theirs]
    for mine, original in zip(ours, theirs, strict=True):
        if mine.suffix == ".json":
            assert json.loads(mine.read_text()) == json.loads(original.read_text())
        else:
            np.testing.assert_equal(records(mine), records(original), mine.name)


@pytest.mark.parametrize("name", LOADERS)
def test_their_loaders_take_our_records(work, answers, name):
    ours, loaded = records(work / "ours" / name.replace("gzip", "tokens")), answers["loaded"][name]
    loaded = {
        key.replace("_word", "").replace("input_type", "segment"): total for key, total in loaded.items()
    }
    assert len(loaded) > 3
    assert loaded == {key: int(ours[key].sum(dtype=np.int64)) for key in loaded}
