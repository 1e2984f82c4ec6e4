import json

import pytest

from tests.cli.conftest import run  # noqa: F401 - a fixture

TEMPLATE = (
    "{% if tools %}<start>tools\n{{ tools | tojson }}<end>{% endif %}{% for m in messages %}"
    "<start>{{ m.role }}"
    "{{ greeting }}{{ ':' }}{{ m.reasoning_content }}{{ m.content }}"
    "{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}<end>{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant{{ greeting }}:{% endif %}"
)


@pytest.fixture
def tokenizer(tmp_path):
    """The folder of a tokenizer with a token for each byte, and with a template that shows tools."""
    pytest.importorskip("jinja2")
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    specials = ["<start>", "<end>"]
    tokens = [*specials, *map(chr, [*printable, *range(256, 512 - len(printable))])]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    definition = {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": each} | flags for number, each in enumerate(specials)],
        "pre_tokenizer": step,
        "decoder": step,
        "model": {"type": "BPE", "vocab": {each: number for number, each in enumerate(tokens)}, "merges": []},
    }
    (folder := tmp_path / "bytes").mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": "<end>"})
    )
    return folder
