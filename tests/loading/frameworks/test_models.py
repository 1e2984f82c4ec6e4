"""Batches in transformers' own models and beside its tokenizers: filler, packing and special tokens."""

import copy
import itertools
import sys

import numpy as np
import pytest

import textfeed
from textfeed import Label, Loader, Number, Text
from textfeed.errors import UsageError
from textfeed.tasks import QA, CausalLM, Classify, MaskedLM, Seq2Seq, Tag

pytestmark = pytest.mark.slow

SMALL = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL |= {"num_key_value_heads": 2, "intermediate_size": 16, "pad_token_id": 0, "eos_token_id": 3}
BART = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
DELTA = {"layer_types": ["linear_attention", "full_attention"], "head_dim": 8, "linear_num_value_heads": 2}
DELTA |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}
OWN = {
    "bart": BART,
    "mbart": BART,
    "t5": {"d_kv": 8, "d_ff": 8, "decoder_start_token_id": 0},
    "qwen3_5_text": DELTA,
    "qwen3_next": DELTA | EXPERTS,
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2, "use_mamba_kernels": False},
    "mixtral": {"initializer_range": 0.5},
}


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def tiny(torch, transformers):
    def model(kind, head="CausalLM", **options):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **SMALL | OWN.get(kind, {}) | options)
        return getattr(transformers, f"AutoModelFor{head}").from_config(config).eval()

    return model


@pytest.fixture
def check_packing(torch, transformers):
    from textfeed.interop.transformers import check_packing

    return check_packing


# Filler


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    path = tmp_path_factory.mktemp("labelled") / "vocab.txt"
    path.write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]))
    rows = [
        {"text": text, "context": text, "tokens": text.split(), "tags": [1, 0, 2], "label": at % 3}
        | {"score": at / 2 - 0.5, "classes": [at % 3], "answers": [{"text": text[2], "answer_start": 2}]}
        for at, text in enumerate(["a b c", "d e f", "g h a", "c c b", "h d e"])
    ]
    return textfeed.read(rows).encode(
        textfeed.Build(cache=False),
        text=Text(path),
        context=Text(path, align="characters"),
        tokens=Text(path, align="words"),
        score=Number(),
        **{name: Label([0, 1, 2]) for name in ("tags", "label", "classes")},
    )


@pytest.mark.parametrize(
    ("task", "kind", "head", "classes"),
    [
        (Classify(), "bert", "SequenceClassification", 3),
        (Classify(), "bart", "SequenceClassification", 3),
        (Classify(), "llama", "SequenceClassification", 3),
        (Classify(label="score"), "bert", "SequenceClassification", 1),
        (Classify(label="score"), "llama", "SequenceClassification", 1),
        (Classify(label="classes"), "bert", "SequenceClassification", 3),
        (Tag(), "bert", "TokenClassification", 3),
        (QA("text"), "bert", "QuestionAnswering", 2),
        (MaskedLM(), "bert", "MaskedLM", 2),
        (Seq2Seq("text", "context"), "t5", "Seq2SeqLM", 2),
        (Seq2Seq("text", "context"), "mbart", "Seq2SeqLM", 2),
        (CausalLM(packing=None), "gpt2", "CausalLM", 2),
        (CausalLM("text", 6, packing="best_fit"), "llama", "CausalLM", 2),
    ],
)
def test_case_48_filler_gives_a_finite_loss_and_teaches_nothing(
    torch, tiny, labelled, task, kind, head, classes
):
    model = tiny(kind, head, num_labels=classes)

    def learned(batch):
        model.zero_grad()
        (loss := model(**batch.to("cpu")).loss).backward()
        assert type(loss) is torch.Tensor
        gradients = [each.grad.flatten() for each in model.parameters() if each.grad is not None]
        return torch.cat([loss.detach()[None], *gradients])

    # One row for four ranks; then five, so that filler stands beside a row.
    for rows, size in ((1, 1), (5, 2)):
        alone = list(Loader(labelled[:rows], 1, task=task, to="torch"))
        for rank in (1, 3):
            (batch,) = Loader(labelled[:rows], size, task=task, to="torch", rank=rank, world_size=4)
            assert not batch.real[-1]
            found = learned(batch)
            expected = learned(alone[batch.rows[0]]) if batch.real[0] else torch.zeros_like(found)
            torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_case_48_a_loss_of_ones_own_leaves_filler_out(torch, labelled):
    functional, loader = torch.nn.functional, Loader(labelled[1:4], 2, to="torch", rank=1, world_size=2)
    (batch,) = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=1)
    scores, outputs = copy.deepcopy(batch["score"]), torch.tensor([3.0, 100.0])
    assert (scores.tolist(), batch["label"].tolist(), f"{scores[0]:.1f}") == ([1, 0], [0, -100], "1.0")
    assert (
        functional.mse_loss(outputs, scores) == functional.l1_loss(outputs, scores, reduction="sum") * 2 == 4
    )
    assert functional.mse_loss(outputs, scores, reduction="none").tolist() == [4, 10_000]
    (batch,) = Loader(labelled[:1], 1, to="torch", rank=1, world_size=2)
    logits = torch.ones(1, 3, requires_grad=True)
    (loss := functional.cross_entropy(logits, batch["label"], torch.ones(3), label_smoothing=0.1)).backward()
    assert (loss, logits.grad.tolist()) == (0, [[0, 0, 0]])
    # A real target of 0 counts.
    (batch,) = Loader(labelled[[0, 0, 1]], 2, to="torch", rank=1, world_size=2)
    assert functional.mse_loss(outputs, batch["score"]) == 9


def test_case_48_classes_cast_to_floats_and_swapped_arguments(torch, labelled):
    functional, outputs = torch.nn.functional, torch.tensor([0.25, 0.5])
    (batch,) = Loader(labelled[1:4], 2, to="torch", rank=1, world_size=2)
    for loss in (functional.binary_cross_entropy, functional.binary_cross_entropy_with_logits):
        assert loss(outputs[:, None], batch["label"].float()[:, None]) == loss(outputs[:1], torch.zeros(1))
    assert functional.l1_loss(batch["score"], outputs) == 0.75


def test_case_48_a_compiled_model_takes_filler(torch, labelled):
    (batch,) = Loader(labelled[:1], 1, to="torch", rank=1, world_size=2)

    @torch.compile(backend="aot_eager")
    def loss(logits, labels):
        return torch.nn.functional.cross_entropy(2 * logits, labels.view(-1))

    assert loss(torch.ones(1, 3, requires_grad=True), batch["label"]) == 0


def test_a_step_without_a_term_has_a_loss_of_0(tiny, labelled):
    *_, batch = Loader(labelled[:1], 1, task=CausalLM("text", 4), to="torch")
    assert (batch.loss_tokens, tiny("gpt2")(**batch).loss) == (0, 0)


# Packing


def packed(documents, lines=2, **options):
    return Loader(documents, lines, task=CausalLM("text", 32, packing="best_fit"), to="torch", **options)


def assert_apart(torch, model, batch):
    ids, logits = batch["input_ids"].flatten(), model(**batch).logits.flatten(0, 1)
    for start, stop in itertools.pairwise(batch.boundaries):
        alone = model(ids[None, start:stop], use_cache=False).logits[0]
        torch.testing.assert_close(logits[start:stop], alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "kind", ["qwen3_5_text", "qwen3_next", "lfm2", "jamba", "mamba", "rwkv", "bloom", "mpt"]
)
def test_case_49_the_trainer_stops_where_documents_see_each_other(
    transformers, tiny, documents, tmp_path, kind
):
    from textfeed.interop.transformers import Trainer

    model, args = (
        tiny(kind),
        transformers.TrainingArguments(tmp_path, max_steps=1, use_cpu=True, save_strategy="no"),
    )
    with pytest.raises(UsageError, match="packing=None"):
        Trainer(model, args, train_dataset=packed(documents)).train()
    padded = Loader(documents, 2, task=CausalLM("text", 32, packing=None), to="torch")
    assert Trainer(model, args, train_dataset=padded).train().global_step == 1


@pytest.mark.parametrize("kind", ["gpt2", "llama", "qwen3", "gpt_neox", "phi3", "mixtral"])
def test_case_49_models_that_keep_documents_apart_pass(torch, tiny, check_packing, documents, kind):
    model = tiny(kind)
    assert_apart(torch, model, next(iter(packed(documents))))
    check_packing(model, packed(documents))
    check_packing(model.bfloat16(), packed(documents, 1))


@pytest.mark.parametrize("kind", ["qwen3_next", "lfm2", "jamba", "mamba", "rwkv"])
def test_case_49_a_leak_that_rounding_hides_is_found(tiny, check_packing, documents, kind):
    with pytest.raises(UsageError, match="packing=None"):
        check_packing(tiny(kind, initializer_range=0.002).bfloat16(), packed(documents, 1))


def test_case_49_a_model_with_a_fixed_signature(
    torch, transformers, tiny, check_packing, documents, tmp_path
):
    from textfeed.interop.transformers import Trainer

    class Fixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = tiny("llama")

        def forward(self, input_ids, labels, position_ids, use_cache):
            return self.inner(input_ids, labels=labels, position_ids=position_ids, use_cache=use_cache)

    args = transformers.TrainingArguments(tmp_path, max_steps=2, use_cpu=True, save_strategy="no")
    assert Trainer(Fixed(), args, train_dataset=packed(documents)).train().global_step == 2
    with pytest.raises(UsageError, match="borders=False"):
        check_packing(Fixed(), packed(documents))
    plain = Loader(documents, 2, task=CausalLM("text", 32, packing="best_fit", borders=False), to="torch")
    plain.load_state_dict(packed(documents).state_dict())
    check_packing(Fixed(), plain)
    assert_apart(torch, tiny("llama"), next(iter(plain)))


def test_case_49_a_convolution_that_reads_seq_idx_keeps_documents_apart(
    torch, tiny, check_packing, documents, monkeypatch
):
    model = tiny("lfm2", initializer_range=0.5)
    module = sys.modules[type(model).__module__]
    plain = module.causal_conv1d_fn

    def in_place_of_the_gpu_kernel(states, *args, seq_idx=None, **options):
        if seq_idx is None:
            return plain(states, *args, **options)
        assert (seq_idx.dtype, seq_idx.shape) == (torch.int32, states[:, 0].shape)
        masks = [(seq_idx == number)[:, None] for number in seq_idx.unique()]
        return sum(plain(states * mask, *args, **options) * mask for mask in masks)

    monkeypatch.setattr(module, "causal_conv1d_fn", in_place_of_the_gpu_kernel)
    batch = next(iter(packed(documents)))
    assert_apart(torch, model, batch)
    check_packing(model, batch)
    with pytest.raises(UsageError, match="see each other"):
        check_packing(model, {key: each for key, each in batch.items() if key != "seq_idx"})


def test_case_49_the_borders_are_those_of_transformers_collator(torch, transformers, documents):
    collate = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)
    for batch in packed(documents, 3, rank=1, world_size=2):
        pieces = np.split(batch["input_ids"].flatten().numpy(), batch.boundaries[1:-1])
        expected = collate([{"input_ids": piece} for piece in pieces])
        for key in expected.keys() - {"labels"}:
            found = batch[key].reshape(expected[key].shape) if torch.is_tensor(batch[key]) else batch[key]
            torch.testing.assert_close(found, expected[key])


def test_case_49_the_trainer_cuts_the_borders_with_the_filler(transformers, tiny, tmp_path):
    from textfeed.interop.transformers import Trainer

    data = textfeed.read([{"text": "a b"}] * 6).encode(text=Text(end="</s>"))
    (batch,) = Loader(data, 2, task=CausalLM("text", 6), to="torch", rank=1, world_size=2)
    trainer = Trainer(tiny("llama"), transformers.TrainingArguments(tmp_path, use_cpu=True))
    cut = trainer._prepare_inputs(batch)
    assert (batch["cu_seq_lens_q"].tolist(), cut["cu_seq_lens_k"].tolist()) == ([0, 3, 6, 12], [0, 3, 6])
    assert cut["seq_idx"].tolist() == [[0, 0, 0, 1, 1, 1]]


def test_case_49_the_probe_disturbs_nothing(torch, tiny, check_packing, documents):
    model, loader = tiny("mixtral", attention_dropout=0.5).train(), packed(documents, shuffle=True)
    model.model.layers[0].eval()
    modes, state, rng = (
        [each.training for each in model.modules()],
        loader.state_dict(),
        torch.get_rng_state(),
    )
    with torch.autocast("cpu"):
        check_packing(model, loader)
        assert all(each.grad is None for each in model.parameters())
        assert ([each.training for each in model.modules()], loader.state_dict()) == (modes, state)
        assert torch.equal(torch.get_rng_state(), rng)
        model(**next(iter(loader))).loss.backward()
    assert model.lm_head.weight.grad.any()


# Tokenizers


@pytest.mark.parametrize(
    ("kind", "source", "target"),
    [("Nllb", "eng_Latn", "fra_Latn"), ("MBart", "en_XX", "ro_RO"), ("MBart50", "en_XX", "ro_RO")],
)
def test_case_57_labels_are_those_of_text_target(transformers, tmp_path, kind, source, target):
    tokenizer = getattr(transformers, f"{kind}Tokenizer")(src_lang=source, tgt_lang=target)
    tokenizer.add_tokens(["tea", "thé"])
    tokenizer.save_pretrained(tmp_path)
    for given in (tokenizer, tmp_path):
        text = Text(given)
        data = textfeed.read([{"en": "tea", "fr": "thé"}]).encode(en=text, fr=text)
        (batch,) = Loader(data, 1, task=Seq2Seq("en", "fr"))
        assert {key: each[0].tolist() for key, each in batch.items()} == dict(
            tokenizer("tea", text_target="thé")
        )
        assert tokenizer.convert_tokens_to_ids(target) in batch["labels"]


def test_case_58_roberta_gets_one_start_and_one_end():
    text = Text("FacebookAI/roberta-base")
    (batch,) = Loader(
        textfeed.read([{"text": "<s>tea</s>"}]).encode(text=text), 1, task=CausalLM(packing=None)
    )
    assert text.decode(batch["input_ids"][0]) == "<s>tea</s>"


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "FacebookAI/roberta-base",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
    ],
)
def test_case_60_a_pair_has_the_keys_of_auto_tokenizer(transformers, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for text in (Text(name), Text(tokenizer)):
        data = textfeed.read([{"a": "tea", "b": "with milk"}]).encode(a=text, b=text)
        (batch,) = Loader(data, 1, task=Classify("a", "b", label=None))
        assert {key: each[0].tolist() for key, each in batch.items()} == dict(tokenizer("tea", "with milk"))


def test_gigatoken_is_in_the_key_where_it_may_serve_and_in_no_state(monkeypatch):
    def encoded(name):
        return textfeed.read([{"text": "tea"}]).encode(text=Text(name))

    gpt2, bert = "openai-community/gpt2", "google-bert/bert-base-uncased"
    state, _ = Loader(encoded(gpt2), 1).state_dict(), encoded(bert)
    monkeypatch.delitem(sys.modules, "gigatoken", raising=False)
    assert encoded(gpt2).report.hit
    assert "gigatoken" not in sys.modules
    monkeypatch.setattr("textfeed.encoding.tokenizers.bpe.gigatoken.version_of", lambda package: "99.0")
    assert encoded(bert).report.hit
    assert "gigatoken" in str((data := encoded(gpt2)).report.changes)
    assert Loader(data, 1).state_dict() == state
