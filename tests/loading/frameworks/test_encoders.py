"""The encoder tasks against transformers' own preparation, and with pretrained models."""

import collections
import json

import numpy as np
import pytest

import textfeed
from textfeed import Label, Loader, Text
from textfeed.tasks import QA, Classify, MaskedLM, Tag

pytestmark = pytest.mark.slow

BERT = "google-bert/bert-base-uncased"


@pytest.fixture(scope="module")
def transformers():
    torch = pytest.importorskip("torch")
    with torch.no_grad():
        yield pytest.importorskip("transformers")


@pytest.fixture
def lines(shared_data):
    text = (shared_data / "wikitext-2/wiki.valid.tokens").read_text("utf-8")
    return text.replace("<unk>", "").replace("@", "").splitlines()


@pytest.mark.parametrize("model", [BERT, "FacebookAI/roberta-base"])
def test_pairs_equal_the_tokenizers(transformers, shared_data, model):
    raw = textfeed.read(shared_data / "glue/MRPC/dev.tsv")
    text, tokenizer = Text(model), transformers.AutoTokenizer.from_pretrained(model)
    data = raw.encode({"#1 String": text, "#2 String": text, "Quality": Label()})
    (batch,) = Loader(data, len(data), task=Classify("#1 String", "#2 String", label="Quality"))
    expected = tokenizer(raw["#1 String"], raw["#2 String"], padding=True)
    assert {key: batch[key].tolist() for key in batch if key != "labels"} == dict(expected)


def test_tags_equal_those_by_word_ids(transformers, shared_data):
    raw = textfeed.read(shared_data / "ud_english_ewt/en_ewt-ud-dev.conllu")
    data = raw.encode(form=Text(BERT, align="words"), upos=Label())
    (batch,) = Loader(data, len(data), task=Tag("form", "upos"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    expected = tokenizer(raw["form"], is_split_into_words=True, padding=True)
    assert batch["input_ids"].tolist() == expected["input_ids"]
    for row, tags in enumerate(data["upos"]):
        words = expected.word_ids(row)
        firsts = [words.index(word) for word in range(len(tags))]
        assert np.flatnonzero(batch["labels"][row] >= 0).tolist() == firsts
        assert np.array_equal(batch["labels"][row, firsts], tags)


def test_bert_finds_our_masks_as_hard_as_the_collators(transformers, lines):
    torch = pytest.importorskip("torch")
    texts = [" ".join(line.split()[:50]) for line in lines if len(line) > 400]
    texts, model = texts[:224], transformers.AutoModelForMaskedLM.from_pretrained(BERT).eval()

    def losses(batch):
        hidden = model.bert(batch["input_ids"], batch["attention_mask"]).last_hidden_state
        is_chosen = batch["labels"] >= 0
        logits = model.cls(hidden[is_chosen])
        return torch.nn.functional.cross_entropy(logits, batch["labels"][is_chosen], reduction="none")

    data = textfeed.read([{"text": text} for text in texts]).encode(text=Text(BERT))
    batches = list(Loader(data, 16, task=MaskedLM(), bucket=True, to="torch"))
    ours = torch.cat(list(map(losses, batches)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, seed=1)
    theirs = torch.cat([losses(collate([tokenizer(texts[row]) for row in each.rows])) for each in batches])
    error = (ours.var() / len(ours) + theirs.var() / len(theirs)).sqrt()
    print(f"loss: ours {ours.mean():.3f}, the collator's {theirs.mean():.3f}, error {error:.3f}")
    assert abs(ours.mean() - theirs.mean()) < 3 * error < 0.6
    assert model(**batches[-1]).loss.item() == pytest.approx(losses(batches[-1]).mean().item(), abs=1e-4)


def test_bert_tells_our_next_sentences(transformers, lines):
    model = transformers.AutoModelForPreTraining.from_pretrained(BERT).eval()
    paragraphs = (line.replace(" . ", " .\n").split("\n") for line in lines if len(line) > 600)
    data = textfeed.read([{"text": each} for sentences in paragraphs for each in sentences]).encode(
        text=Text(BERT)
    )
    task = MaskedLM(seq_length=96, rows="sentences", pairs="next_sentence")
    batch = next(iter(Loader(data, 32, task=task, shuffle=True, to="torch")))
    output = model(**batch)
    assert output.loss.isfinite()
    assert (output.seq_relationship_logits.argmax(1) == batch["next_sentence_label"]).float().mean() > 0.8


def test_a_squad_model_answers_through_short_windows(transformers, shared_data):
    name = "distilbert/distilbert-base-cased-distilled-squad"
    articles = json.loads((shared_data / "squad/xquad.en.json").read_text("utf-8"))["data"]
    rows = [
        {"context": each["paragraphs"][0]["context"], **each["paragraphs"][0]["qas"][0]} for each in articles
    ]
    text, task = Text(name, align="characters"), QA(seq_length=128, doc_stride=64)
    data = textfeed.read(rows).encode(question=text, context=text)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name).eval()
    outputs = ((batch, model(**batch)) for batch in Loader(data, 16, task=task, bucket=True, to="torch"))
    answers = task.best_answers(data, ((batch, out.start_logits, out.end_logits) for batch, out in outputs))
    outcomes = collections.Counter(
        answers[at].text == row["answers"][0]["text"] for at, row in enumerate(rows)
    )
    assert outcomes[True] > 0.6 * len(rows), outcomes
