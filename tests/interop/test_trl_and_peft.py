"""TRL's trainers on raw rows are the oracle, for our batches and for what `to_trl` hands them."""

import re
import runpy
import types

import pytest

import textfeed
from tests.paths import ROOT
from textfeed import Loader, Text, UsageError
from textfeed.interop.trl import to_trl
from textfeed.tasks import Chat

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def turns(*texts, roles=("user", "assistant")):
    return [{"role": roles[number % len(roles)], "content": text} for number, text in enumerate(texts)]


PROMPTS = [turns("Name a tea."), turns("Hi", "Hello!", "What is 2 + 2?"), turns("Say «yes»")]
GOOD = [[each] for each in turns("It is sencha.", "It is 4.", "Yes 🙂", roles=["assistant"])]
BAD = [[each] for each in turns("It is coffee.", "5", "No, I would rather not.", roles=["assistant"])]
COMPLETIONS = [{"prompt": prompt, "completion": good} for prompt, good in zip(PROMPTS, GOOD, strict=True)]
PAIRS = [
    {"prompt": prompt, "chosen": good, "rejected": bad}
    for prompt, good, bad in zip(PROMPTS, GOOD, BAD, strict=True)
]


@pytest.fixture(scope="module")
def lib():
    names = ["datasets", "peft", "torch", "transformers", "trl"]
    return types.SimpleNamespace(**{name: pytest.importorskip(name) for name in names})


@pytest.fixture(scope="module")
def tokenizer(lib):
    return lib.transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def text(tokenizer):
    return Text(tokenizer)


@pytest.fixture
def tiny(lib, tokenizer):
    def tiny(seed=0, kind="LlamaForCausalLM", **more):
        lib.torch.manual_seed(seed)
        config = lib.transformers.LlamaConfig(
            vocab_size=len(tokenizer), initializer_range=0.3, **TINY, **more
        )
        return getattr(lib.transformers, kind)(config)

    return tiny


@pytest.fixture
def trainer_of(lib, tokenizer, tmp_path):
    def trainer_of(kind, model, rows, settings=(), **more):
        rows = lib.datasets.Dataset.from_list(rows) if isinstance(rows, list) else rows
        args = getattr(lib.trl, f"{kind}Config")(tmp_path, use_cpu=True, bf16=False, **dict(settings))
        make = getattr(lib.trl, f"{kind}Trainer")
        return make(
            model, args=args, train_dataset=rows, eval_dataset=rows, processing_class=tokenizer, **more
        )

    return trainer_of


def loss_of(trainer):
    return pytest.approx(trainer.evaluate()["eval_loss"], rel=1e-5)


def test_the_sft_loss_is_trls(lib, text, trainer_of):
    model = lib.transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=lib.torch.float32)
    chats = textfeed.read(COMPLETIONS).as_chat().encode(messages=text)
    with lib.torch.no_grad():
        ours = model(**next(iter(Loader(chats, 3, task=Chat(), to="torch")))).loss.item()
    assert ours == loss_of(trainer_of("SFT", model, COMPLETIONS))
    assert ours == loss_of(trainer_of("SFT", model, to_trl(chats)))


def test_every_answer_is_learned_as_with_generation_tags(text, tiny, trainer_of, tokenizer, tmp_path):
    rows = [{"messages": row["prompt"] + row["completion"]} for row in COMPLETIONS]
    handed = to_trl(textfeed.read(rows).encode(messages=text))
    said = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    tagged = (
        "{{ '<|im_start|>' + message.role + '\n' }}{% if message.role == 'assistant' %}{% generation %}"
        "{{ message.content + '<|im_end|>\n' }}{% endgeneration %}"
        "{% else %}{{ message.content + '<|im_end|>\n' }}{% endif %}"
    )
    own = tokenizer.chat_template
    tokenizer.chat_template = own.replace(said, tagged)
    try:
        raw = trainer_of("SFT", tiny(), rows, {"assistant_only_loss": True})
    finally:
        tokenizer.chat_template = own
    assert raw.train_dataset.select_columns(handed.column_names).to_list() == handed.to_list()
    packed = trainer_of("SFT", tiny(), handed, {"packing": True}).train_dataset
    assert sorted(packed[0]["seq_lengths"]) == sorted(map(len, handed["input_ids"]))


@pytest.mark.parametrize("settings", [{}, {"max_length": 42}])
def test_dpo_gets_what_it_would_have_made(settings, text, tiny, trainer_of, monkeypatch):
    handed = to_trl(textfeed.read(PAIRS).as_chat().encode(chosen=text, rejected=text))
    raw = trainer_of("DPO", tiny(), PAIRS, settings, ref_model=tiny(1))
    monkeypatch.delattr("trl.trainer.dpo_trainer._tokenize")
    ours = trainer_of("DPO", tiny(), handed.select([0, 1, 2]), settings, ref_model=tiny(1))
    assert len(ours.train_dataset) == (2 if settings else 3)
    assert (
        ours.train_dataset.to_list()
        == raw.train_dataset.select_columns(ours.train_dataset.column_names).to_list()
    )
    assert ours.evaluate()["eval_loss"] == loss_of(raw)


def test_a_reward_model_gets_whole_conversations(text, tiny, trainer_of):
    handed = to_trl(textfeed.read(PAIRS).as_chat().encode(chosen=text, rejected=text))
    models = [tiny(kind="LlamaForSequenceClassification", num_labels=1) for _ in range(2)]
    ours = trainer_of("Reward", models[0], handed).evaluate()["eval_loss"]
    assert ours == loss_of(trainer_of("Reward", models[1], PAIRS))


def test_what_is_handed_over(lib, text):
    rows = [row | {"label": number != 1, "id": number} for number, row in enumerate(COMPLETIONS)]
    chats = textfeed.read(rows).as_chat().encode(messages=text)
    handed = to_trl(chats[[2, 0]], keep=["id"])
    assert type(handed) is lib.datasets.Dataset and list(handed["id"]) == [2, 0]
    assert handed[0]["input_ids"] == chats[2]["messages"].tolist()
    assert len(to_trl(chats[:0], "messages")) == 0
    with pytest.raises(UsageError, match="would learn both kinds"):
        to_trl(chats)
    with pytest.raises(UsageError, match="needs encoded conversations"):
        to_trl(textfeed.read(rows))
    with pytest.raises(UsageError, match="columns= names one of 'messages'"):
        to_trl(chats, ["messages", "id"])


@pytest.mark.parametrize("packing", [None, "best_fit"])
def test_lora_trains_and_resumes_with_our_trainer(packing, lib, text, tiny, tmp_path):
    from textfeed.interop.transformers import Trainer

    chats = textfeed.read(COMPLETIONS * 3).as_chat().encode(messages=text)

    def trained(checkpoint=None):
        model = lib.peft.get_peft_model(tiny(), lib.peft.LoraConfig(task_type="CAUSAL_LM"))
        loader = Loader(chats, 2, task=Chat(seq_length=100, packing=packing), shuffle=True, to="torch")
        options = {"max_steps": 4, "save_steps": 1, "learning_rate": 0.01, "gradient_checkpointing": True}
        args = lib.transformers.TrainingArguments(tmp_path, use_cpu=True, **options)
        trainer = Trainer(model, args, train_dataset=loader, eval_dataset=loader)
        before = trainer.evaluate()["eval_loss"]
        trainer.train(checkpoint)
        assert trainer.evaluate()["eval_loss"] < before
        return model

    whole, resumed = trained(), trained(str(tmp_path / "checkpoint-1"))
    lib.torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    lib.torch.testing.assert_close(whole.unload().state_dict(), tiny().state_dict(), rtol=0, atol=0)


def test_the_example(lib, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(ROOT / "examples" / "data" / "instructions.json")])
    runpy.run_path(str(ROOT / "examples" / "instruction_tuning.py"))
    theirs, ours = re.findall(r"loss ([\d.]+) before, ([\d.]+) after", capsys.readouterr().out)
    assert float(ours[0]) == pytest.approx(float(theirs[0]), abs=2e-4)
    assert all(float(after) < float(before) for before, after in (theirs, ours))
