"""From files in each form to batches, through the library and through the commands."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import textfeed
from textfeed import Loader, Text, tasks

FILES = {
    "alpaca_en_demo.json": 999,
    "dpo_en_demo.json": 300,
    "glaive_toolcall_en_demo.json": 300,
    "kto_en_demo.json": 300,
    "reason_tool_use_demo_50.jsonl": 50,
    "v1_dpo_demo.jsonl": 10,
    "v1_sft_demo.jsonl": 500,
}


def turns(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("name", FILES)
def test_real_files_reach_batches(name, shared_data, tokenizer):
    chats, text = textfeed.read(shared_data / "chat" / name).as_chat(), Text(tokenizer)
    columns = ["chosen", "rejected"] if "dpo" in name else ["messages"]
    encoded = chats.encode(dict.fromkeys(columns, text))
    if "dpo" in name or "kto" in name:
        task = tasks.Preference(label="label" if "kto" in name else None, seq_length=1 << 16)
    else:
        task = tasks.Chat(seq_length=1 << 16)
    batches = list(Loader(encoded, 10, task=task))
    assert sum(batch.real.sum() for batch in batches) == FILES[name]
    first = batches[0]
    is_learned = first["labels"] != -100 if "labels" in first else first["completion_mask"] == 1
    learned = encoded.features[columns[0]].decode(first["input_ids"][0][is_learned[0]])
    question, *_, answer = (each["content"] for each in chats[0][columns[0]] if each["role"] != "system")
    assert learned.endswith(f"{answer}<end>") and question not in learned


def test_skipping_covers_the_form_and_the_template(run, tokenizer):
    good = {"prompt": turns("q"), "completion": turns("q", "a")[1:]}
    write("rows.jsonl", [good, {"prompt": turns("q")}, {"messages": turns("no answer")}, good])
    command = "prepare rows.jsonl --chat --tokenizer bytes"
    assert "rows.jsonl, line 2" in run(command, code=1).err
    summary = run(f"{command} --skip-bad-rows").summary
    assert (summary["rows"], summary["skipped"][:10]) == ("2", "2 bad rows")


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.filter(bool),
        lambda rows: rows.map(dict).shuffle(),
        lambda rows: rows.as_chat().map(dict),
    ],
    ids=["filter", "shuffle", "again"],
)
def test_skipping_reaches_as_chat_through_other_steps(run, tokenizer, step):
    good = {"prompt": turns("q"), "completion": turns("q", "a")[1:]}
    write("rows.jsonl", [good, {"prompt": turns("q")}, "no object", {"messages": turns("no answer")}, good])
    for _ in range(2):  # The second time from the cache.
        rows = step(textfeed.read("rows.jsonl", skip_bad_rows=True))
        chats = rows.as_chat().encode(messages=textfeed.Text("bytes"))
        assert (len(chats), chats.report.skipped) == (2, 3)


def test_peek_marks_the_learned_text(run, tokenizer):
    write("rows.jsonl", [{"q": "Hi", "a": "One\n\x1b[2Jtwo", "history": [["p", "o"]], "id": 7}])
    command = "peek rows.jsonl --chat --chat-column prompt=q --chat-column completion=a"
    assert '"role": "assistant", "content": "o"' in run(command).out
    assert (
        "    <start>user:p<end><start>assistant:«o<end>»<start>user:Hi<end><start>assistant:«One\\n»\n"
        "    «\\x1b[2Jtwo<end>»\n  id  7\n"
    ) in run(f"{command} --tokenizer bytes").out
    options = "--tokenizer bytes --loss-on last_answer --chat-variable greeting=!"
    assert "assistant!:o<end><start>user!:Hi<end><start>assistant!:«One" in run(f"{command} {options}").out
    Path("other.jinja").write_text("{% for m in messages %}[{{ m.role }}]{{ m.content }}<end>{% endfor %}")
    assert "[user]Hi<end>" in run(f"{command} --tokenizer bytes --chat-template other.jinja").out


def test_a_base_model_joins_prompt_and_completion(run, tokenizer):
    (tokenizer / "tokenizer_config.json").write_text('{"eos_token": "<end>"}')
    write("rows.jsonl", [{"prompt": "The sky is", "completion": " blue."}])
    write("pairs.jsonl", [{"chosen": "The sky is blue.", "rejected": "The sky is brown."}])
    for command in ("peek rows.jsonl", "inspect rows.jsonl", "peek pairs.jsonl"):
        assert "The sky is« blue.<end>»" in run(f"{command} --chat --tokenizer bytes").out


def test_flags_that_would_do_nothing_are_refused(run, tokenizer):
    write("rows.jsonl", [{"q": "Hi", "a": "Yes"}])
    assert "--chat-column prompt=question" in run("prepare rows.jsonl --chat --tokenizer bytes", code=1).err
    for line, message in {
        "prepare rows.jsonl --chat-column prompt=q": "needs --chat",
        "prepare rows.jsonl --chat --chat-column prompt=q": "--chat needs the model's --tokenizer",
        "prepare rows.jsonl --chat --chat-column query=q": "none of the parts",
        "prepare rows.jsonl --overflow drop": "needs --max-length",
    }.items():
        assert message in run(line, code=2).err


def test_what_each_length_loses(run, tokenizer):
    rng = random.Random(0)
    rows = [{part: "x" * rng.randint(1, 150) for part in ("prompt", "chosen", "rejected")} for _ in range(60)]
    write("pairs.jsonl", rows)
    options = "pairs.jsonl --chat --tokenizer bytes"
    report = json.loads(
        run(f"inspect {options} --json --task preference --seq-length 256 --overflow drop").out
    )
    saved = run(f"prepare {options} --max-length 256 --overflow drop -o fitting").summary

    # The headings and ends of two turns take 19 tokens, of which the last is learned.
    prompts = np.array([18 + len(row["prompt"]) for row in rows])
    answers = np.array([[len(row[side]) + 1 for row in rows] for side in ("chosen", "rejected")])
    expected = {
        length: {
            "seq_length": length,
            "too_long": (prompts + answers.max(axis=0) > length).sum(),
            "unanswered": (prompts >= length).sum(),
            "learned_tokens": np.clip(prompts + answers - length, 0, answers).sum(),
        }
        for length in (128, 256, 512)
    }
    assert report["conversations"]["losses"] == list(expected.values())
    dropped = expected[256]["too_long"]
    assert 0 < dropped == report["batches"]["dropped"] == 60 - len(textfeed.open("fitting"))
    assert saved["dropped"].startswith(f"{dropped} rows")
    assert "pairs too long" in run("peek fitting").out


def test_the_page_marks_the_learned_text(tokenizer):
    pytest.importorskip("matplotlib")
    chats = textfeed.read([{"instruction": "q", "output": "<b>"}]).as_chat()
    page = textfeed.inspect(chats, Text(tokenizer)).to_html()
    assert '<bdi class="token loss">&lt;b&gt;&lt;end&gt;</bdi>' in page


@pytest.mark.parametrize("packing", [None, "best_fit"])
def test_the_answers_that_a_pair_shares_are_not_marked(packing, tokenizer):
    rows = [{"chosen": turns("p", "o", "q", "a"), "rejected": turns("p", "o", "q", "b")}]
    report = textfeed.inspect(rows, Text(tokenizer), task=tasks.Preference(packing=packing))
    assert [span.text for span in report.conversations.sample["rejected"] if span.is_learned] == ["b<end>"]
    lines = report.batches.plans[0].sample[0].lines
    marked = [piece.text for line in lines for piece in line.pieces if piece.role == "loss"]
    assert marked == ["a", "<end>", "b", "<end>"]


def test_a_report_shows_the_batches_of_prompts_pairs_and_unpaired_rows(tokenizer):
    def padding(rows, features, task):
        matrices = textfeed.inspect(rows, features, task=task).batches.plans[0].sample
        return {each.key: sorted(runs[0][0] == "padding" for runs in each.runs) for each in matrices}

    rows = [{"anchor": "a", "positive": "b"}, {"anchor": "c d", "positive": "e"}]
    assert padding(rows, {"anchor": Text()}, tasks.Prompts("anchor")) == {"input_ids": [False, True]}
    both = dict.fromkeys(rows[0], Text())
    assert list(padding(rows, both, tasks.Pairs())) == ["anchor_input_ids", "positive_input_ids"]
    rated = [{"messages": turns("q", "a"), "label": label} for label in (True, False)]
    assert padding(rated, Text(tokenizer), "preference") == {"input_ids": [False, False]}
