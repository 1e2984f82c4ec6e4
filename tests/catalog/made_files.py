"""Small invented archives in the layouts of SuperGLUE and of TED's language pairs."""

import json
import random

WORDS = ["the", "Owl", "señor", "naïve", "語", '"so"', "it's", "1", "a,b", "\\n", "ends.", "\u2028", "\t"]
PRONOUNS = [  # The text, the noun phrase and the number of its first word.
    ("Ann met the old owl and she smiled", "the old owl", 2),
    ("Ann met the old owl and she smiled", "The old owl.", 2),
    ("The owl saw Ann and she smiled", "the\nowl", 0),
    ("Kamenev and then Zinoviev spoke and they left", "Kamenev and Zinoviev", 0),
    ("Ann heard how theyscold and she left", "theyscold.", 3),
]
TED_SOURCES = {"en": "az az_tr be be_ru gl gl_pt pt ru tr", "pt": "es fr he it ru"}


def text(chance):
    return " ".join(chance.choices(WORDS, k=chance.randint(1, 8)))


def super_glue_record(folder, idx, chance, is_labelled):
    def texts(names):
        return {name: text(chance) for name in names.split()}

    def label(*choices):
        return {"label": chance.choice(choices)} if is_labelled else {}

    if folder == "MultiRC":
        questions = [
            texts("question")
            | {"idx": 2 * idx + n}
            | {"answers": [texts("text") | {"idx": 9 * idx + k} | label(0, 1) for k in range(idx % 4)]}
            for n in range(2)
        ]
        return {"idx": idx, "version": 1.1, "passage": texts("text") | {"questions": questions}}
    if folder == "ReCoRD":
        passage = f"Zoë met Bob. Bob left. {text(chance)}"
        spans = [{"start": start, "end": start + 2} for start in (13, 0, 8)]
        answers = [span | {"text": passage[span["start"] :][:3]} for span in spans[: 1 + idx % 3]]
        qas = [
            texts("query") | {"idx": 2 * idx + n} | ({"answers": answers} if is_labelled else {})
            for n in (0, 1)
        ]
        return {"source": "CNN", "passage": {"text": passage, "entities": spans}, "qas": qas, "idx": idx}
    sentence, phrase, first = PRONOUNS[idx % len(PRONOUNS)]
    target = {"span1_text": phrase, "span1_index": first, "span2_text": "and", "span2_index": 5}
    places = {name: chance.randrange(50) for name in ("start1", "start2", "end1", "end2")}
    entailment = label("entailment", "not_entailment")
    return {"idx": idx} | {
        "BoolQ": texts("question passage") | label(False, True),
        "CB": texts("premise hypothesis") | label("entailment", "contradiction", "neutral"),
        "COPA": texts("premise choice1 choice2 question") | label(0, 1),
        "RTE": texts("premise hypothesis") | entailment,
        "WiC": texts("word sentence1 sentence2") | places | label(False, True) | {"version": 1.1},
        "WSC": {"text": sentence, "target": target} | label(False, True),
        "AX-b": texts(f"sentence1 sentence2 {chance.choice(['logic', 'knowledge'])}")
        | entailment
        | {"idx": str(idx)},
        "AX-g": texts("premise hypothesis") | entailment | {"pair_id": idx // 2},
    }[folder]


def super_glue(folder):
    """The members of one task's archive."""
    chance = random.Random(folder)
    return {
        f"{folder}/{stem}.jsonl": "".join(
            json.dumps(super_glue_record(folder, idx, chance, stem != "test")) + "\n" for idx in range(12)
        )
        for stem in ([folder] if folder.startswith("AX") else ["train", "val", "test"])
    }


def ted():
    """The members of the one archive. Some lines are empty, and some hold only a space."""
    chance, members = random.Random(0), {}
    for target, sources in TED_SOURCES.items():
        for source in sources.split():
            for suffix in ("train", "dev", "test"):
                for stem in (source.replace("_", "-") if suffix == "train" else source[:2], target):
                    lines = [
                        text(chance) if chance.random() < 0.8 else chance.choice(["", " "]) for _ in range(20)
                    ]
                    members[f"datasets/{source}_to_{target}/{stem}.{suffix}"] = "\n".join(lines) + "\n"
    return members


def members_of(entry):
    return super_glue(entry.downloads[0].name.removesuffix(".zip")) if entry.name == "super_glue" else ted()
