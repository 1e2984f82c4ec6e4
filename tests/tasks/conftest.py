import pytest

import textfeed

# As in ChatML, a token that is not the assistant's follows the end of its turn.
TEMPLATE = (
    "{% for m in messages %}[CLS] {{ m.role[0] }} {{ m.content }} [SEP] . {% endfor %}"
    "{{ '[CLS] a ' * add_generation_prompt }}"
)


@pytest.fixture(scope="session")
def chat_text(wordpiece):
    """Makes the `Text` of a small chat model, in which each letter is a token."""
    pytest.importorskip("jinja2")
    return lambda **options: textfeed.Text(wordpiece, lower=True, chat_template=TEMPLATE, **options)


@pytest.fixture(scope="session")
def chat():
    """Makes a conversation of the user's and the assistant's messages in turn."""
    return lambda *texts: [
        {"role": "assistant" if turn % 2 else "user", "content": text} for turn, text in enumerate(texts)
    ]
