"""Templates, conversations and a small tokenizer for the tests of chat."""

import json
import random
import re

import numpy as np

import textfeed

MASK = "messages_assistant_mask"
SPECIALS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>"]
SPECIALS += ["<|eot_id|>", "<start_of_turn>", "<end_of_turn>"]

# In these templates, « and » enclose what the loss should fall on.
TEMPLATES = {
    "chatml": (
        "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
        "«{{ m.content }}{% if m.tool_calls is defined %}{{ m.tool_calls | tojson }}{% endif %}<|im_end|>\n»"
        "{% else %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
    ),
    "llama2": (
        "{% set system = messages[0].role == 'system' %}{% for m in messages[1 if system else 0:] %}"
        "{% if m.role == 'user' %}{{ bos_token + '[INST] ' }}{% if system and loop.first %}"
        "{{ '<<SYS>>\n' + messages[0].content + '\n<</SYS>>\n\n' }}{% endif %}{{ m.content.strip() }} [/INST]"
        "{% else %}«{{ ' ' + m.content.strip() + ' ' + eos_token }}»{% endif %}{% endfor %}"
    ),
    "llama3": (
        "{{ bos_token }}{% for m in messages %}{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' }}"
        "{% if m.role == 'assistant' %}«{{ m.content | trim }}<|eot_id|>»"
        "{% else %}{{ m.content | trim }}<|eot_id|>{% endif %}{% endfor %}{% if add_generation_prompt %}"
        "{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}"
    ),
    "gemma": (
        "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}{{ '<start_of_turn>model\n' }}"
        "«{{ m.content | trim }}<end_of_turn>\n»{% else %}{{ '<start_of_turn>user\n' + m.content | trim }}"
        "<end_of_turn>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %}"
    ),
    "ends_the_conversation": (
        "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
        "«{{ m.content }}<|im_end|>\n»{% else %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% elif messages[-1].role == 'user' %}"
        "{{ eos_token }}{% else %}«{{ eos_token }}»{% endif %}"
    ),
    "drops_earlier_reasoning": (
        "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
        "«{{ m.content if loop.last else m.content.split('</think>')[-1] }}<|im_end|>\n»"
        "{% else %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
    ),
    "plain_words": (
        "{% for m in messages %}{{ m.role + ': ' }}{% if m.role == 'assistant' %}«{{ m.content + '\n\n' }}»"
        "{% else %}{{ m.content + '\n\n' }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}"
    ),
}


def untagged(style):
    return re.sub("[«»]", "", TEMPLATES[style])


def tagged(style):
    return TEMPLATES[style].replace("«", "{% generation %}").replace("»", "{% endgeneration %}")


def chat(*contents):
    return [{"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(contents)]


def conversations(count, seed=0):
    rng = random.Random(seed)
    words = ["the", "hen", "then", "é", "日本", "42", "{0}", "}", "\n", " ", "it's", "🙂", "assistant"]
    text = lambda: " ".join([*rng.choices(words, k=rng.randint(0, 6)), "."]) + rng.choice(["", "", "\n"])  # noqa: E731
    found = []
    for _ in range(count):
        messages = chat(*(text() for _ in range(rng.randint(2, 7))))
        if rng.random() < 0.3:
            messages[1]["content"] = f"<think>{text()}</think>{text()}"
        found.append([{"role": "system", "content": text()}] * (rng.random() < 0.3) + messages)
    return found


def encoded(chats, text, *build):
    return textfeed.read([{"messages": each} for each in chats]).encode(*build, messages=text)


def answers(dataset):
    """For each row, the text of each run of masked tokens."""
    decode, found = dataset.features["messages"].decode, []
    for row in dataset:
        borders = np.flatnonzero(np.diff(row[MASK], prepend=0, append=0)).reshape(-1, 2)
        found.append([decode(row["messages"][start:stop]) for start, stop in borders])
    return found


def write_tokenizer(folder, *, marks_spaces=False):
    """A BPE with a few merges: on bytes like GPT-2's, or on marked spaces like Llama 2's."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [chr(each) for each in [*printable, *range(256, 512 - len(printable))]]
    space, line = ("▁", "\n") if marks_spaces else ("Ġ", "Ċ")
    merges = [["h", "e"], [space, "t"], [space + "t", "he"], [line, line], [space, "he"], ["e", "n"]]
    if marks_spaces:
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, range(33, 127)), space, line]
    tokens = [*SPECIALS, *alphabet, *map("".join, merges)]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    if marks_spaces:
        step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    vocab = {token: number for number, token in enumerate(tokens)}
    definition = {
        "version": "1.0",
        "added_tokens": [{"id": vocab[each], "content": each} | flags for each in SPECIALS],
        "pre_tokenizer": step,
        "decoder": step,
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": marks_spaces},
    }
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    configure(folder)
    return folder


def configure(folder, **changes):
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>", "__type": "AddedToken"}}
    config |= {"chat_template": untagged("chatml")}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | changes))
