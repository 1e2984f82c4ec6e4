"""`Preference`, `Prompts` and `Pairs` with real models, through their examples, and in each framework."""

import copy
import json
import runpy

import numpy as np
import pytest

import textfeed
from tests.loading.test_post_training import TASKS, pairs
from tests.paths import ROOT
from textfeed import Loader
from textfeed.tasks import Pairs, Preference

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*are left out")]

CHAT_MODEL, ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"


def example(name):
    return runpy.run_path(ROOT / "examples" / name)


def turns(*texts, first=0):
    roles = ("user", "assistant")
    return [{"role": roles[turn % 2], "content": text} for turn, text in enumerate(texts, first)]


PREFERENCES = [
    {
        "prompt": turns("Sky?"),
        "chosen": turns("It is blue.", first=1),
        "rejected": turns("It is a fish", first=1),
    },
    {
        "prompt": turns("Hi", "Hello.", "2+2?"),
        "chosen": turns("4", first=1),
        "rejected": turns("Five!", first=1),
    },
]


@pytest.fixture(scope="module")
def chat_model():
    transformers = pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype="float32")
    return model, transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)


def test_the_dpo_loss_is_trl_s_padded_and_packed(chat_model, tmp_path):
    trl, datasets, torch = map(pytest.importorskip, ["trl", "datasets", "torch"])
    from textfeed.interop.transformers import check_packing

    reference, tokenizer = chat_model
    model = copy.deepcopy(reference)
    model.model.norm.weight.data *= 0.7  # Equal models would give log 2 for any batch.
    settings = trl.DPOConfig(tmp_path, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to=[])
    rows = datasets.Dataset.from_list(PREFERENCES)
    trainer = trl.DPOTrainer(
        model, copy.deepcopy(reference), settings, train_dataset=rows, processing_class=tokenizer
    )
    theirs = trainer.data_collator(list(trainer.train_dataset))

    text, dpo = textfeed.Text(CHAT_MODEL), example("dpo.py")
    data = textfeed.read(PREFERENCES).as_chat().encode(chosen=text, rejected=text)
    (ours,) = Loader(data, 2, task=Preference(), to="torch")
    assert ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)
    (packed,) = Loader(data, 1, task=Preference(seq_length=192, packing="best_fit"), to="torch")
    with torch.no_grad():
        expected = trainer.compute_loss(model, theirs).item()
        assert abs(expected - np.log(2)) > 0.01
        assert dpo["dpo_loss"](model, reference, ours).item() == pytest.approx(expected, abs=1e-4)

        ids = packed["input_ids"]
        logits = reference(ids, position_ids=packed["position_ids"], use_cache=False).logits
        scores = (
            logits[:, :-1].log_softmax(-1).gather(-1, ids[:, 1:, None])[..., 0]
            * packed["completion_mask"][:, 1:]
        )
        sums = scores.new_zeros(4).index_add(0, packed["sequence_index"][:, 1:].flatten(), scores.flatten())
        assert torch.allclose(sums[:2] - sums[2:], dpo["margins"](reference, ours)[packed.rows], atol=1e-3)
    check_packing(tiny_model("LlamaForCausalLM", text.vocab_size), packed)


def tiny_model(kind, vocab_size, **options):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return getattr(transformers, kind)(transformers.LlamaConfig(vocab_size=vocab_size, **sizes, **options))


def test_the_dpo_example_learns(tmp_path, capsys):
    pytest.importorskip("transformers")
    (file := tmp_path / "pairs.json").write_text(json.dumps(PREFERENCES[:1] * 4))
    example("dpo.py")["main"](file, CHAT_MODEL, 64, None)
    first, second = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines())
    assert second < first == pytest.approx(np.log(2), abs=1e-3)


def test_our_trainer_trains_a_reward_model(tmp_path):
    transformers, torch = map(pytest.importorskip, ["transformers", "torch"])
    from textfeed.interop.transformers import Trainer

    def margins(model, batch):
        chosen, rejected = model(batch["input_ids"], batch["attention_mask"]).logits[:, 0].chunk(2)
        return (chosen - rejected)[batch.real]

    class RewardTrainer(Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            return -torch.nn.functional.logsigmoid(margins(model, inputs)).mean()

    text = textfeed.Text(end="</s>")
    rows = [{"chosen": "so " * row + "good", "rejected": "so " * row + "bad"} for row in range(8)]
    loader = Loader(textfeed.read(rows).encode(chosen=text, rejected=text), 4, task=Preference(), to="torch")
    torch.manual_seed(0)
    model = tiny_model("LlamaForSequenceClassification", text.vocab_size, num_labels=1, pad_token_id=0)
    settings = transformers.TrainingArguments(
        tmp_path, max_steps=20, learning_rate=0.02, use_cpu=True, report_to=[]
    )
    RewardTrainer(model, settings, train_dataset=loader).train()
    assert all((margins(model, batch) > 0).all() for batch in loader)


def test_prompts_generate_what_one_prompt_at_a_time_does(chat_model, shared_data):
    (model, tokenizer), file = chat_model, shared_data / "gsm8k" / "test.jsonl"
    expected = []
    for line in file.read_text().splitlines()[:4]:
        inputs = tokenizer.apply_chat_template(
            turns(json.loads(line)["question"]), add_generation_prompt=True, return_tensors="pt"
        )
        ids = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(ids, skip_special_tokens=True))
    assert len(set(expected)) > 2
    assert example("gsm8k_generation.py")["main"](file, CHAT_MODEL, 4, 8) == expected


def test_pairs_train_a_sentence_transformer_on_snli(shared_data):
    library, torch = map(pytest.importorskip, ["sentence_transformers", "torch"])
    snli = example("snli_embeddings.py")
    rows, columns = snli["triplets"](shared_data / "snli" / "snli_1.0_dev.jsonl")[:64], snli["COLUMNS"]
    before = library.SentenceTransformer(ENCODER, device="cpu")
    data = textfeed.read(rows).encode(dict.fromkeys(columns, textfeed.Text(ENCODER)))
    batch = next(iter(Loader(data, 16, task=Pairs(*columns), to="torch")))
    for name in columns:
        theirs = before.preprocess([rows[row][name] for row in batch.rows])
        assert all(
            torch.equal(batch[f"{name}_{key}"], theirs[key]) for key in ("input_ids", "attention_mask")
        )

    def loss(model):
        anchors, positives, negatives = (model.encode([row[name] for row in rows]) for name in columns)
        scores = torch.tensor(20 * anchors @ np.concatenate([positives, negatives]).T)
        return torch.nn.functional.cross_entropy(scores, torch.arange(len(rows))).item()

    assert loss(snli["train"](rows, ENCODER, 16)) < 0.9 * loss(before)


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("to", ["torch", "jax", "tensorflow"])
def test_every_framework_gets_the_same_arrays(name, to):
    library = pytest.importorskip(to)
    options = {
        "data": pairs(0, 20),
        "batch_size": 2,
        "task": TASKS[name],
        "rank": 1,
        "world_size": 2,
        "drop_last": name == "pairs",
    }
    expected, loader = list(Loader(**options)), Loader(**options, to=to)
    ways = [loader]
    if to == "torch":
        ways.append(library.utils.data.DataLoader(Loader(**options, to=to), batch_size=None, num_workers=2))
    if to == "tensorflow":
        ways.append(Loader(**options).to_tf_dataset())
    for way in ways:
        for ours, plain in zip(way, expected, strict=True):
            assert {key for key in plain if "mask" in key or "ids" in key} <= ours.keys()
            assert all(np.array_equal(ours[key], plain[key]) for key in ours)
