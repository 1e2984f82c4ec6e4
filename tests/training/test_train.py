"""`textfeed train` on a tiny BERT, with real text."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import textfeed
from textfeed.cli import main

pytestmark = pytest.mark.slow

TINY = """
task:
  model:
    encoder:
      bert: {vocab_size: 600, hidden_size: 32, num_layers: 1, num_attention_heads: 2, intermediate_size: 64}
  train_data: {global_batch_size: 16}
  validation_data: {global_batch_size: 16, drop_remainder: false}
trainer:
  train_steps: 40
  summary_interval: 10
  validation_steps: 4
  optimizer_config:
    learning_rate: {polynomial: {initial_learning_rate: 1e-2}}
    warmup: {polynomial: {warmup_steps: 4}}
"""
ENCODER = "task.model.encoder.bert"
NO_DROPOUT = (
    f"{ENCODER}.dropout_rate=0,{ENCODER}.attention_dropout_rate=0,task.model.cls_heads=[{{dropout_rate: 0}}]"
)


def on_data(splits=("train", "validation"), **settings):
    return ",".join(f"task.{split}_data.{key}={value}" for split in splits for key, value in settings.items())


SIZES = {"seq_length": 48, "max_predictions_per_seq": 8}
RECORDS = ["--experiment=bert/pretraining", "--params_override", on_data(input_path="records", **SIZES)]


@pytest.fixture(scope="module")
def inputs(shared_data, tmp_path_factory):
    for library in ("torch", "transformers", "accelerate"):
        pytest.importorskip(library)
    folder = tmp_path_factory.mktemp("inputs")
    lines = (shared_data / "iliad" / "butler.txt").read_text("utf-8-sig").splitlines()[:1500]
    (folder / "text").write_text(
        "\n".join(line + "\n" * (at % 20 == 0) for at, line in enumerate(lines)), "utf-8"
    )
    words = Counter(re.findall(r"[a-z]+|[.,]", " ".join(lines).lower()))
    (folder / "vocab.txt").write_text(
        "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict(words.most_common(595))])
    )
    (folder / "tiny.yaml").write_text(TINY)
    flags = {"input_file": "text", "output_file": "records", "vocab_file": "vocab.txt"}
    command = [
        "create-pretraining-data",
        "--max_seq_length=48",
        "--max_predictions_per_seq=8",
        "--dupe_factor=1",
        "--short_seq_prob=0.5",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTFEED_HOME", str(tmp_path_factory.mktemp("home")))
        assert main([*command, *(f"--{name}={folder / file}" for name, file in flags.items())]) == 0
    return folder


@pytest.fixture(autouse=True)
def scratch_folder(inputs, tmp_path, monkeypatch):
    from accelerate.state import AcceleratorState

    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As in the other processes, whose sums must be the same to the bit.
    yield
    torch.set_num_threads(threads)
    AcceleratorState._reset_state(reset_partial_state=True)


def command(flags, *overrides, mode="train", model_dir="run"):
    return [
        "train",
        *flags,
        f"--mode={mode}",
        f"--model_dir={model_dir}",
        "--config_file=tiny.yaml",
        f"--params_override=,{','.join(overrides)}",
    ]


def train(*arguments, **options):
    assert main(command(*arguments, **options)) == 0


def summaries(kind, model_dir="run"):
    return list(map(json.loads, Path(model_dir, kind, "metrics.jsonl").read_text().splitlines()))


def weights(checkpoint):
    from safetensors.torch import load_file

    return load_file(Path(checkpoint, "model.safetensors"))


def assert_same_weights(one, other, tolerance=0.0):
    import torch

    torch.testing.assert_close(weights(one), weights(other), atol=tolerance, rtol=0)


@pytest.mark.parametrize("route", ["records", "dynamic", "wikipedia"])
def test_the_loss_falls(route, shared_data):
    flags = RECORDS
    if route == "dynamic":
        settings = on_data(
            ["train"], input_path="records", seq_bucket_lengths="[16,32,48]", enable_tf_data_service="true"
        )
        flags = [
            "--experiment=bert/pretraining_dynamic",
            "--params_override",
            f"{settings},{on_data(['validation'], input_path='records', **SIZES)}",
        ]
    if route == "wikipedia":
        pytest.importorskip("mwparserfromhell")
        Path("dump").mkdir()
        shutil.copy(
            next(shared_data.glob("wikipedia/enwiki-table*")), "dump/enwiki-latest-pages-articles.xml.bz2"
        )
        settings = on_data(
            tfds_manual_dir="dump", vocab_file_path="vocab.txt", use_whole_word_masking="true", **SIZES
        )
        flags = ["--experiment=bert/text_wiki_pretraining", "--params_override", settings]
    train(flags, "trainer.train_steps=1", mode="train_and_post_eval", model_dir="untrained")
    train(flags, "trainer.validation_interval=20", mode="train_and_eval")
    losses = [row["lm_example_loss"] for row in summaries("train")]
    before, (_, after) = summaries("validation", "untrained")[0], summaries("validation")
    assert len(losses) == 4 and losses[-1] < losses[0] - 0.3
    assert after["lm_example_loss"] < before["lm_example_loss"] - 1
    assert after["validation_loss"] == pytest.approx(after["lm_example_loss"] + after["next_sentence_loss"])


def test_evaluation_agrees_with_transformers_own_loss():
    import torch
    import transformers

    from textfeed import tfnlp
    from textfeed.training.overrides import parse_configuration

    train(RECORDS, "trainer.train_steps=5,trainer.validation_steps=1")
    for mode in ("eval", "continuous_eval"):
        assert (
            main(["train", RECORDS[0], f"--mode={mode}", "--model_dir=run", "--config_file=run/params.yaml"])
            == 0
        )
    data = parse_configuration("bert/pretraining", ["run/params.yaml"]).task.validation_data
    batch = {
        key: value.long() for key, value in next(iter(tfnlp.get_data_loader(data).load(to="torch"))).items()
    }
    hidden = batch["masked_lm_ids"].masked_fill(batch["masked_lm_weights"] == 0, -100)
    labels = torch.full((16, 48), -100).scatter(1, batch["masked_lm_positions"], hidden)
    model = transformers.BertForPreTraining.from_pretrained("run/ckpt-5")
    given = (batch[key] for key in ("input_word_ids", "input_mask", "input_type_ids"))
    loss = model(*given, labels=labels, next_sentence_label=batch["next_sentence_labels"]).loss
    assert [row["validation_loss"] for row in summaries("validation")] == [pytest.approx(loss.item())]


def test_a_run_that_is_ended_resumes_to_the_same_weights():
    settings = "trainer.optimizer_config.learning_rate.polynomial.decay_steps=200,trainer.max_to_keep=2"

    def end(how, interval):
        """It cannot finish first."""
        endless = f"trainer.train_steps=1000000,trainer.checkpoint_interval={interval}"
        arguments = [
            sys.executable,
            "-m",
            "textfeed",
            *command(RECORDS, settings, endless, model_dir=how.name),
        ]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if "step 10 " in line)
            process.send_signal(how)
            process.stdout.read()
        assert process.returncode
        return max(int(path.parent.name[5:]) for path in Path(how.name).glob("ckpt-*/state.json"))

    intervals = {signal.SIGKILL: 7, signal.SIGTERM: 1000000}
    with ThreadPoolExecutor() as threads:
        steps = max(threads.map(end, intervals, intervals.values())) + 10
    for model_dir in ("whole", *(how.name for how in intervals)):
        train(RECORDS, settings, f"trainer.train_steps={steps}", model_dir=model_dir)
        last = Path(model_dir, f"ckpt-{steps}")
        assert_same_weights(f"whole/ckpt-{steps}", last)
        assert len(list(Path(model_dir).glob("ckpt-*"))) <= 2
        assert {path.suffix for path in last.iterdir()} == {".json", ".safetensors"}


def test_resuming_from_a_url_in_bfloat16(tmp_path, capsys):
    import fsspec

    Path("lines.yaml").write_text(
        "task: {model: {cls_heads: []}}\nruntime: {mixed_precision_dtype: bfloat16}"
    )
    settings = on_data(
        tfds_name="",
        input_path="text",
        file_type="text",
        vocab_file_path="vocab.txt",
        use_next_sentence_label="false",
        **SIZES,
    )
    flags = [
        "--experiment=bert/text_wiki_pretraining",
        "--config_file=lines.yaml",
        "--params_override",
        settings,
    ]
    decay, url = "trainer.optimizer_config.learning_rate.polynomial.decay_steps=9", f"memory://{tmp_path}"
    train(flags, decay, "trainer.train_steps=1", model_dir="first")
    for steps, model_dir in [(9, "whole"), (4, url), (9, url)]:
        train(flags, decay, f"trainer.train_steps={steps},task.init_checkpoint=first", model_dir=model_dir)
    fsspec.filesystem("memory").get(f"{tmp_path}/ckpt-9", "fetched", recursive=True)
    assert_same_weights("whole/ckpt-9", "fetched")
    assert main(command(flags, "task.train_data.seed=1", model_dir=url))
    assert "the state is from another loader" in capsys.readouterr().err


def test_two_ranks_learn_what_one_does():
    settings = f"{NO_DROPOUT},trainer.validation_steps=-1,trainer.train_steps=10"
    settings += ",trainer.optimizer_config.optimizer.type=sgd"  # Adam would hide a gradient's scale.
    train(RECORDS, settings, mode="train_and_eval", model_dir="one")
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    arguments = command(RECORDS, settings, mode="train_and_eval", model_dir="two")
    done = subprocess.run(
        [*launcher, "-m", "textfeed", *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0 and done.stdout.count("Training on 2 x") == 1, done.stderr[-3000:]
    assert_same_weights("one/ckpt-10", "two/ckpt-10", 1e-6)
    assert summaries("validation", "two")[0] == pytest.approx(summaries("validation", "one")[0])


def labelled(kind):
    """The label says whether a line has the word "and"."""
    lines = Path("text").read_text("utf-8").split("\n")[:1000]
    rows = [{"text": line, "label": kind("and" in line.split())} for line in lines]
    textfeed.write_tfrecord(textfeed.read(rows), "labelled")
    settings = on_data(
        input_path="labelled",
        text_fields="[text]",
        vocab_file="vocab.txt",
        seq_length=24,
        label_type=kind.__name__,
    )
    return ["--experiment=bert/sentence_prediction_text", "--params_override", settings]


@pytest.mark.parametrize(
    ("kind", "classes", "metric"), [(int, 2, "matthews_corrcoef"), (float, 1, "pearson_spearman_corr")]
)
def test_fine_tuning_a_pretrained_model(kind, classes, metric):
    train(RECORDS, "trainer.train_steps=2", model_dir="pretrained")
    train(
        labelled(kind),
        f"task.init_checkpoint=pretrained,task.model.num_classes={classes},task.metric_type={metric}",
        "trainer.train_steps=90,trainer.validation_interval=30,trainer.best_checkpoint_export_subdir=best",
        f"trainer.best_checkpoint_eval_metric={metric}",
        mode="train_and_eval",
    )
    best = max(summaries("validation"), key=lambda row: row[metric])
    assert best[metric] > 0.7 and [*Path("run/best").iterdir()] == [Path(f"run/best/ckpt-{best['step']}")]
    again = ["train", "--experiment=bert/sentence_prediction_text", "--config_file=run/params.yaml"]
    assert main([*again, "--mode=eval", "--model_dir=run/best", "--tfhub_cache_dir=hub"]) == 0
    assert summaries("validation", "run/best") == [pytest.approx(best)] and not Path("run/best/best").exists()


def test_unlabelled_validation_data_is_refused_before_training(capsys):
    textfeed.write_tfrecord(textfeed.read([{"text": "a", "label": -1}]), "test")
    settings = "task.model.num_classes=2,task.validation_data.input_path=test"
    assert main(command(labelled(int), settings, mode="train_and_eval"))
    assert "task.validation_data: the data has -1" in capsys.readouterr().err and not Path("run").exists()


def test_fine_tuning_on_created_records_keeps_the_encoder(shared_data):
    import torch

    create = [
        "create-finetuning-data",
        "--classification_task_name=MRPC",
        f"--input_data_dir={shared_data / 'glue' / 'MRPC'}",
    ]
    outputs = ["--train_data_output_path=train", "--eval_data_output_path=dev", "--meta_data_file_path=meta"]
    assert main([*create, *outputs, "--vocab_file=vocab.txt", "--max_seq_length=32"]) == 0
    train(RECORDS, "trainer.train_steps=2", model_dir="pretrained")
    train(
        ["--experiment=bert/sentence_prediction", "--params_override", on_data(seq_length=32)],
        "task.train_data.input_path=train,task.validation_data.input_path=dev,task.model.num_classes=2",
        "task.init_checkpoint=pretrained/ckpt-2,trainer.train_steps=1,trainer.validation_steps=-1",
        "trainer.optimizer_config.learning_rate.polynomial.initial_learning_rate=0",
        mode="train_and_post_eval",
    )
    before, after = weights("pretrained/ckpt-2"), weights("run/ckpt-1")
    changed = {
        key.split(".")[1] for key in before.keys() & after.keys() if not torch.equal(before[key], after[key])
    }
    assert changed == {"pooler"}
    assert round(summaries("validation")[0]["cls_accuracy"] * 408, 6).is_integer()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("runtime.distribution_strategy=tpu", "a TPU is asked for"),
        ("runtime.tpu=grpc://127.0.0.1:8470", "cannot attach to a TPU"),
        ("runtime.mixed_precision_dtype=float16", "float16 needs a GPU"),
        ("runtime.num_gpus=64", "runtime.num_gpus is 64"),
        ("task.train_data.seq_length=128", "it has 48 values, but seq_length is 128"),
        (
            "task.validation_data.input_path=none-*",
            "task.validation_data: input_path: no file matches none-*",
        ),
        ("task.init_checkpoint=uncased/bert_model.ckpt", "not TensorFlow's checkpoints"),
        ("trainer.best_checkpoint_export_subdir=./", "a folder of its own"),
        ("trainer.optimizer_config.learning_rate.polynomial.initial_learning_rate=-1", "a negative rate"),
        ("task.validation_data.is_training=true,trainer.validation_steps=-1", "trainer.validation_steps"),
        (f"{ENCODER}.vocab_size=100", "but vocab_size is 100"),
        ("task.model.cls_heads=[]", "next_sentence"),
        ("task.init_checkpoint=./nowhere", "nowhere has no config.json"),
        ("trainer.best_checkpoint_export_subdir=best", "masked_lm_accuracy"),
        ("trainer.loss_upper_bound=1", "beyond trainer.loss_upper_bound"),
        ("trainer.optimizer_config.optimizer.adamw.exclude_from_weight_decay=[gamma]", "matches no weight"),
    ],
)
def test_clear_errors(override, message, capsys):
    assert main(command(RECORDS, override, mode="train_and_eval"))
    assert message in capsys.readouterr().err and not list(Path().glob("run/ckpt-*"))


def test_waiting_for_a_checkpoint_ends(capsys):
    assert main(command(RECORDS, "trainer.continuous_eval_timeout=0", mode="continuous_eval"))
    assert "no new checkpoint came" in capsys.readouterr().err


def test_a_checkpoint_of_another_shape(capsys):
    train(RECORDS, "trainer.train_steps=1")
    for model_dir in ("run", "other"):
        assert main(command(RECORDS, f"task.init_checkpoint=run,{ENCODER}.num_layers=2", model_dir=model_dir))
        assert "does not fit task.model.encoder; it has num_layers=1" in capsys.readouterr().err


def test_accumulation_may_change_and_other_settings_when_asked_for(capsys):
    settings = f"{NO_DROPOUT},trainer.checkpoint_interval=2,trainer.train_steps=4"
    train(RECORDS, settings, model_dir="whole")
    shutil.copytree("whole", "run")
    shutil.rmtree("run/ckpt-4")
    train(RECORDS, settings, "trainer.gradient_accumulation_steps=3")
    assert_same_weights("whole/ckpt-4", "run/ckpt-4", tolerance=1e-3)
    larger = "task.train_data.global_batch_size=24,trainer.train_steps=6"
    assert main(command(RECORDS, larger)) != 0
    assert "allow_data_changes" in capsys.readouterr().err
    train(RECORDS, larger, "trainer.allow_data_changes=true")
    assert "global batch size changed from 16 to 24" in capsys.readouterr().out
