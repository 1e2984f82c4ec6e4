"""The loaders without TensorFlow. `test_loaders_oracle.py` compares them with the originals."""

import dataclasses
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest

import textfeed
from textfeed import tfds, tfnlp
from textfeed.planning import padded
from textfeed.tfds import generated
from textfeed.tfnlp import InputContext, InputReader, get_data_loader
from textfeed.tfnlp.pretrain_dataloader import BertPretrainDataConfig as Fixed
from textfeed.tfnlp.pretrain_dynamic_dataloader import BertPretrainDataConfig as Dynamic
from textfeed.tfnlp.pretrain_text_dataloader import BertPretrainTextDataConfig as FromText
from textfeed.tfnlp.sentence_prediction_dataloader import SentencePredictionTextDataConfig

FIRST_ID = 100
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [f"d{document}s{sentence}" for document in range(12) for sentence in range(8)]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    Path("vocab.txt").write_text("\n".join(SPECIALS + WORDS))
    yield
    generated.CLASSES.clear()


def write(path, rows):
    textfeed.write_tfrecord(textfeed.read(rows), path)
    return str(path)


def record(number, names=("input_ids", "segment_ids")):
    """Its first id tells its number."""
    length = 3 + number * 5 % 14
    padding = [0] * (16 - length)
    return {
        names[0]: [FIRST_ID + number] * length + padding,
        "input_mask": [1] * length + padding,
        names[1]: [0] * (length - 2) + [1, 1] + padding,
        "masked_lm_positions": [1, 2, 0],
        "masked_lm_ids": [7, number, 0],
        "masked_lm_weights": [1.0, 1.0, 0.0],
        "next_sentence_labels": [number % 2],
    }


def records(path, numbers):
    return write(path, list(map(record, numbers)))


def fixed(path, **options):
    return Fixed(
        {"input_path": path, "seq_length": 16, "max_predictions_per_seq": 3, "global_batch_size": 4} | options
    )


def load(config, context=None):
    return get_data_loader(config).load(context, to="numpy")


def take(batches, count):
    return list(itertools.islice(batches, count))


def numbers(batches):
    return [int(each) - FIRST_ID for batch in batches for each in batch["input_word_ids"][:, 0]]


def as_lists(batches):
    return [{key: value.tolist() for key, value in batch.items()} for batch in batches]


@pytest.mark.parametrize("says_v2", [False, True])
@pytest.mark.parametrize("names", [("input_ids", "segment_ids"), ("input_word_ids", "input_type_ids")])
def test_records_under_either_names(names, says_v2):
    path = write("a", [record(number, names) for number in range(4)])
    (batch,) = load(fixed(path, is_training=False, use_v2_feature_names=says_v2))
    expected = [record(number, ("input_word_ids", "input_type_ids")) for number in range(4)]
    assert as_lists([batch]) == [{key: [each[key] for each in expected] for key in expected[0]}]
    assert {key for key, value in batch.items() if value.dtype != np.int32} == {"masked_lm_weights"}


@pytest.mark.parametrize("path", ["part-*", "part-0, part-1,", ["part-0", Path("part-1")], ["part-?"]])
def test_forms_of_input_path(path):
    records("part-0", range(3))
    records("part-1", range(3, 6))
    batches = load(fixed(path, is_training=False, drop_remainder=False))
    assert numbers(batches) == numbers(batches) == list(range(6))
    assert numbers(load(fixed(path, is_training=False))) == list(range(4))


def test_compressed_records_of_any_name():
    Path(records("a.gz", range(4))).rename("a")
    assert numbers(load(fixed("a", is_training=False, file_type="tfrecord_compressed"))) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tfds_name": "glue/cola", "tfds_split": "train"}, "input_path and tfds_name are both set"),
        ({"input_path": "", "tfds_name": "glue/cola"}, "tfds_split is not set"),
        ({"input_path": "a,missing-*"}, r"input_path: no file matches missing-\*"),
        ({"seq_length": 128}, "a, record 1: input_ids: it has 16 values, but seq_length is 128"),
        ({"input_path": "a,b"}, "b, record 3: input_mask: it has 2 values, but seq_length is 16"),
        ({"max_predictions_per_seq": 76}, "it has 3 values, but max_predictions_per_seq is 76"),
        ({"use_position_id": True}, "a, record 1: it has no position_ids"),
        ({"input_path": ""}, "there is no data"),
        ({"input_path": "empty"}, "has no examples"),
        ({"global_batch_size": 9, "is_training": False}, "does not fill one batch"),
        ({"global_batch_size": "4"}, "global_batch_size.*not '4'"),
        ({"seq_lenght": 16}, "did you mean seq_length"),
        ({"mix_weights": {"x": 1}}, "mix_weights names"),
        ({"file_type": "recordio"}, "file_type"),
    ],
)
def test_errors_come_before_the_first_batch(options, message):
    records("a", range(8))
    write("b", [record(0), record(1), record(2) | {"input_mask": [1, 1]}])
    Path("empty").touch()
    with pytest.raises(ValueError, match=message):
        load(fixed("a", **options))


def test_training_repeats_and_loses_no_example():
    path = records("a", range(10))
    seen = numbers(take(load(fixed(path)), 15))
    assert sorted(seen) == sorted(list(range(10)) * 6) and seen[:10] != sorted(seen[:10])
    assert seen != numbers(take(load(fixed(path, seed=1)), 15))
    assert numbers(take(load(fixed(path, shuffle_buffer_size=1)), 5)) == list(range(10)) * 2
    assert len(numbers(take(load(fixed(path, global_batch_size=32)), 2))) == 64


def test_fewer_files_than_ranks():
    config = fixed(records("a", range(13)), is_training=False, drop_remainder=False, global_batch_size=6)
    ranks = [list(load(config, InputContext(3, rank))) for rank in range(3)]
    assert [len(batches) for batches in ranks] == [3, 3, 3]
    assert sorted(numbers(itertools.chain(*ranks))) == list(range(13))
    assert numbers(load(config.replace(sharding=False), InputContext(3, 1))) == list(range(13))


def test_one_bucket_on_all_ranks_and_replicas():
    config = Dynamic(input_path=records("a", range(64)), global_batch_size=8, seq_bucket_lengths=(4, 8, 16))
    ranks = [take(load(config, InputContext(2, rank, 4)), 16) for rank in range(2)]
    widths = np.array([[batch["input_mask"].shape[1] for batch in each] for each in ranks]).reshape(2, 8, 2)
    assert (widths == widths[:1, :, :1]).all() and set(widths.ravel()) == {4, 8, 16}
    assert sorted(numbers(itertools.chain(*ranks))) == list(range(64))
    for batch in ranks[0]:
        for number, types in zip(numbers([batch]), batch["input_type_ids"].tolist(), strict=True):
            assert types + [0] * (16 - len(types)) == record(number)["segment_ids"]
    with pytest.raises(ValueError, match="a, record 3: it has 13 tokens, but seq_bucket_lengths ends at 8"):
        load(config.replace(seq_bucket_lengths=[8]))


def test_named_sources_mix():
    sources = {"small": records("a", range(4)), "large": records("b", range(4, 16))}
    assert sorted(numbers(take(load(fixed(sources)), 4))) == list(range(16))
    weighted = fixed(sources, mix_weights={"small": 3, "large": 1})
    assert sum(number < 4 for number in numbers(take(load(weighted), 20))) == 60
    assert sorted(numbers(load(weighted.replace(is_training=False)))) == list(range(16))


def articles():
    """Each word tells its document and its line."""
    lines = [" ".join([word] * 3) for word in WORDS]
    return ["\n\n".join(lines[start : start + 8]) + " \r\n" for start in range(0, len(lines), 8)]


def from_text(**options):
    options = {"input_path": write("text", [{"text": each} for each in articles()])} | options
    return FromText(
        options, vocab_file_path="vocab.txt", seq_length=16, max_predictions_per_seq=3, global_batch_size=4
    )


def unmasked(batches):
    """For each line: its words by segment, and the batch's values."""
    for batch in batches:
        for values in (dict(zip(batch, each, strict=True)) for each in zip(*batch.values(), strict=True)):
            ids, is_real = values["input_word_ids"].copy(), values["masked_lm_weights"] > 0
            ids[values["masked_lm_positions"][is_real]] = values["masked_lm_ids"][is_real]
            sides = (ids[(values["input_type_ids"] == side) & (ids >= len(SPECIALS))] for side in (0, 1))
            yield *([WORDS[each - len(SPECIALS)] for each in side] for side in sides), values


@pytest.mark.parametrize("file_type", ["tfrecord", "text"])
def test_label_one_means_another_document_as_in_records(file_type):
    Path("lines").write_text("\n".join(each.replace("\n\n", "\n") for each in articles()))
    config = from_text(input_path="lines", file_type="text") if file_type == "text" else from_text()
    labels = []
    for first, second, values in unmasked(take(load(config), 40)):
        (label,) = values["next_sentence_labels"]
        assert label == (first[0].partition("s")[0] != second[0].partition("s")[0])
        assert label or WORDS.index(second[0]) == WORDS.index(first[-1]) + 1
        labels.append(label)
    assert 0.3 < np.mean(labels) < 0.8


def test_no_text_is_lost_and_evaluation_repeats_its_masks():
    batches = load(from_text(use_next_sentence_label=False, is_training=False, drop_remainder=False))
    assert [word for first, _, _ in unmasked(batches) for word in first] == " ".join(articles()).split()
    assert as_lists(batches) == as_lists(batches)


def test_of_two_fields_the_first_keeps_its_length():
    path = write("two", [{"a": "d0s0 " * 10, "b": "d1s1 " * 10}] * 4)
    config = from_text(input_path=path, text_field_names=["a", "b"], use_next_sentence_label=False)
    lines = list(unmasked(take(load(config), 1)))
    assert all((first, second) == (["d0s0"] * 10, ["d1s1"] * 3) for first, second, _ in lines)
    assert len({tuple(values["masked_lm_positions"]) for *_, values in lines}) > 1


@pytest.mark.parametrize(("more", "expected"), [("", "d0s0"), ("\nD0S0", "D0S0")])
def test_case_16_the_vocabulary_decides_lower_casing(more, expected):
    Path("vocab.txt").write_text(vocab := Path("vocab.txt").read_text() + more)
    config = from_text(input_path=write("upper", [{"text": "D0S0"}] * 4), use_next_sentence_label=False)
    assert set(take(load(config), 1)[0]["masked_lm_ids"][:, 0]) == {vocab.split().index(expected)}


@pytest.mark.parametrize("stop", [0, 1, 3, 7])
@pytest.mark.parametrize("route", ["fixed", "dynamic", "text"])
def test_resuming_on_other_ranks(route, stop):
    path = records("a", range(10))
    dynamic = Dynamic(input_path=path, global_batch_size=4, seq_bucket_lengths=[8, 16])
    config = {"fixed": fixed(path), "dynamic": dynamic, "text": from_text()}[route]
    batches = load(config)
    running = iter(batches)
    take(running, stop)
    state = json.loads(json.dumps(batches.state_dict()))
    halves = [load(config, InputContext(2, rank)) for rank in range(2)]
    for half in halves:
        half.load_state_dict(state)
    for whole, first, second in take(zip(*map(iter, [running, *halves]), strict=True), 30):
        assert all(np.array_equal(whole[key], np.concatenate([first[key], second[key]])) for key in whole)


def evaluated(path, **options):
    return load(Dynamic(options, input_path=path, is_training=False, seq_bucket_lengths=[3, 8, 12, 16]))


def as_buckets_fill(order, size, keeps_rest):
    buckets, batches = {3: [], 8: [], 12: [], 16: []}, []
    for number in order:
        width = next(each for each in buckets if each >= sum(record(number)["input_mask"]))
        buckets[width].append(number)
        if len(buckets[width]) == size:
            batches.append((buckets[width], width))
            buckets[width] = []
    return batches + [(rest, width) for width, rest in buckets.items() if rest and keeps_rest]


@pytest.mark.parametrize("seed", range(4))
def test_dynamic_evaluation_follows_the_buckets_and_resumes(seed, monkeypatch):
    def described(batches):
        return [(numbers([batch]), batch["input_mask"].shape[1]) for batch in batches]

    monkeypatch.setattr(padded, "WINDOW_ROWS", 1)  # So rows wait through windows, and some have no batch.
    monkeypatch.setattr(padded, "MIN_WINDOW_BATCHES", 1 + seed % 3)
    order, size, keeps_rest = random.Random(seed).sample(range(200), 31), 2 + seed // 2, seed % 2 == 0
    options = {"path": records("a", order), "global_batch_size": size, "drop_remainder": not keeps_rest}
    wanted, batches = as_buckets_fill(order, size, keeps_rest), evaluated(**options)
    assert described(batches) == wanted
    for done, _ in enumerate(batches, 1):
        state, resumed = json.loads(json.dumps(batches.state_dict())), evaluated(**options)
        resumed.load_state_dict(state)
        assert described(resumed) == wanted[done:]
        if done < len(wanted):
            changed = evaluated(options["path"], global_batch_size=5, drop_remainder=False)
            changed.continue_from(state)
            assert sorted([row for rows, _ in wanted[:done] for row in rows] + numbers(changed)) == sorted(
                order
            )


@pytest.mark.parametrize("method", ["load_state_dict", "continue_from"])
def test_an_evaluation_of_version_0_1_goes_on_in_its_order(method):
    config = Dynamic(input_path=records("a", range(10)), global_batch_size=2, is_training=False)
    batches = load(config.replace(seq_bucket_lengths=[8, 16]))
    first = take(batches, 2)
    state = batches.state_dict()
    earlier = json.loads(json.dumps(state))
    del earlier["settings"]["task"]["order"]  # Now it is what 0.1.0 saved after rows 2, 4, 5 and 7.
    getattr(batches, method)(earlier)
    assert numbers(batches) == [8, 0, 1, 3, 6, 9]
    batches.load_state_dict(state)
    assert numbers(first) + numbers(batches) == [0, 1, 2, 4, 3, 6, 5, 7]


@pytest.mark.parametrize("steps", [0, 2, 3, 7])
def test_a_trainers_step_stands_in_for_a_state(steps):
    loader, context = get_data_loader(fixed(records("a", range(10)))), InputContext(1, 0, 2)
    wanted = numbers(take(loader.load(context, to="numpy"), 30))[4 * steps :]
    resumed = loader.load(context, to="numpy", steps_done=lambda: steps)
    assert numbers(take(resumed, 30 - 2 * steps)) == numbers(take(resumed, 30 - 2 * steps)) == wanted


def test_records_go_into_a_new_folder():
    assert numbers(load(fixed(records("new/folder/a", range(4)), is_training=False))) == [0, 1, 2, 3]


@pytest.fixture
def pairs():
    class Pairs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"a": tfds.features.Text(), "note": tfds.features.Text(), "idx": np.int32}
            features["label"] = tfds.features.ClassLabel(names=["no", "yes"])
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), supervised_keys=("a", "label")
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from (
                (at, {"a": WORDS[at], "note": f"n{at}", "idx": at, "label": at % 2}) for at in range(6)
            )

    return {"tfds_name": "pairs", "tfds_split": "train", "global_batch_size": 6, "is_training": False}


def test_a_named_datasets_other_features_pass_through(pairs):
    config = SentencePredictionTextDataConfig(pairs, text_fields=["a"], vocab_file="vocab.txt", seq_length=4)
    (batch,) = load(config)
    assert batch["input_word_ids"].tolist() == [[2, 5 + at, 3, 0] for at in batch["idx"]]
    assert batch["note"] == [f"n{at}" for at in batch["idx"]] and (batch["label"] == batch["idx"] % 2).all()
    assert (batch["idx"].dtype, batch["label"].dtype) == (np.int32, np.int64)


def test_input_reader_with_a_named_dataset(pairs):
    config = tfnlp.DataConfig(pairs, tfds_as_supervised=True, tfds_skip_decoding_feature="a, note")
    ((texts, labels),) = InputReader(config, parser_fn=lambda text, label: (text.upper(), label)).read(
        to="numpy"
    )
    assert sorted(zip(texts, labels, strict=True)) == [(WORDS[at].upper(), at % 2) for at in range(6)]
    with pytest.raises(ValueError, match="'image'"):
        InputReader(config.replace(tfds_skip_decoding_feature="image")).read(to="numpy")


def counting(path, values):
    return write(path, [{"n": each} for each in values])


def test_input_readers_functions_run_in_the_originals_order():
    config = tfnlp.DataConfig(input_path={"x": counting("a", range(9)), "y": counting("b", range(10, 19))})
    reader = InputReader(
        config,
        decoder_fn=lambda row: row["n"],
        combine_fn=lambda sources: zip(sources["x"], sources["y"], strict=True),
        sample_fn=lambda data: data.skip(1),
        parser_fn=lambda x, y: {"sum": x + y},
        filter_fn=lambda row: row["sum"] % 4 == 0,
        transform_and_batch_fn=lambda data, context: data.batch(3),
        postprocess_fn=lambda batch: -batch["sum"],
    )
    data = reader.read(to="numpy")
    assert [each.tolist() for each in data] == [each.tolist() for each in data] == [[-12, -16, -20], [-24]]


def test_a_plain_config_names_its_file_type():
    Path("lines").write_text("a\nb\n")
    config = tfnlp.DataConfig(input_path="lines", file_type="text", global_batch_size=2)
    assert [list(batch) for batch in InputReader(config).read(to="numpy")] == [["a", "b"]]


def test_input_reader_shards_mixes_and_repeats():
    @dataclasses.dataclass
    class Own(tfnlp.DataConfig):
        is_training: bool = True

    config = Own(
        input_path={"x": counting("a", range(4)), "y": counting("b", range(4, 12))}, global_batch_size=4
    )

    def read(config, rank, skipped=0):
        data = InputReader(config, decoder_fn=lambda row: row["n"]).read(InputContext(2, rank), to="numpy")
        return np.concatenate(list(data.skip(skipped).take(6 - skipped))).tolist()

    first, second = read(config, 0), read(config, 1)
    assert sorted(first[:6] + second[:6]) == sorted(first[6:] + second[6:]) == list(range(12))
    assert first[:6] != first[6:] and read(config, 0, skipped=2) == first[4:]
    once = config.replace(is_training=False, input_path=counting("c", range(7)), drop_remainder=False)
    assert sorted(read(once, 0) + read(once, 1)) == list(range(7))


@pytest.mark.slow
def test_to_torch():
    torch = pytest.importorskip("torch")
    config = fixed(records("a", range(4)), is_training=False)
    for batches in (get_data_loader(config).load(to="torch"), InputReader(config).read(to="torch")):
        (batch,) = batches
        assert torch.equal(batch["masked_lm_weights"], torch.tensor([[1.0, 1, 0]] * 4))


def test_configs_take_what_programs_give_the_original():
    config = Fixed(input_path=records("a", range(4)), tfds_name=None, global_batch_size=np.int64(4))
    config.override({"seq_length": 16, "max_predictions_per_seq": 3, "tfds_split": None}, is_strict=True)
    config.override({"is_training": False, "own": 1}, is_strict=False)
    assert config.own == 1 and numbers(load(config)) == [0, 1, 2, 3]
