"""Filling in an outline must give what rendering each row alone does."""

import functools
import json
import random
import runpy

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from tests.chat_fixtures import answers, chat, encoded, untagged
from textfeed import Build, Text
from textfeed._base.ragged import Ragged
from textfeed.encoding.chat import observing
from textfeed.encoding.chat.json_strings import take_values
from textfeed.encoding.chat.stencils import Stencils
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.encoding.chat.turns import Row, Turns
from textfeed.errors import DataError

# What a template may do with a content `c`. Only the first group can be filled in.
FILLED = [
    "c | trim",
    "c.strip('#\\n') ~ '.'",
    "c.split('##')[0] ~ '.' if 0 else c.replace('he', 'she')",
    "('!' if c.startswith(('#', 'x')) else '') ~ c.lstrip() ~ ('?' if c.endswith('n') else '')",
    "c ~ ('!' if 'hen' in c or c == 'x' or c in ['é'] else '')",
    "c if c | length > 0 else '-'",
    "('<' | safe) + c",
    "[c] | select('ne', '#') | map('trim') | join",
]
RENDERED = [
    "c | upper",
    "c | tojson",
    "[c]",
    "c ~ ('!' if c[0] == 't' else '')",
    "c ~ ('!' if c[-2:] == 'en' else '')",
    "c ~ ('!' if c.isascii() else '')",
    "c ~ ('!' if c > 'm' else '')",
    "c ~ ('!' if c in 'the hen' else '')",
    "c ~ ('!' if c == messages[0].content else '')",
    "c ~ ('!' if '#t' in '#' ~ c else '')",
    "c ~ {'x': '!'}.get(c, '')",
]


def turns_of(source):
    return Turns(ChatTemplate(source, "", {}, "", {}), "", "answers", False)


def calls_of(kind, monkeypatch):
    """A list that gains an item whenever an object of this class is called from now on."""
    calls, call = [], kind.__call__
    monkeypatch.setattr(kind, "__call__", lambda *args: calls.append(1) or call(*args))
    return calls


def random_rows(count):
    rng, words = (
        random.Random(0),
        ["the", "hen", "x", "#", "é", '"', "&", " ", "\n", "\u3000", "\x85", "\\", "<|eot_id|>", "<"],
    )
    text = lambda: "".join(rng.choices(words, k=rng.randint(0, 3)))  # noqa: E731
    return [chat(text(), text()) for _ in range(count)]


@pytest.mark.parametrize("expression", FILLED + RENDERED)
def test_rows_get_the_text_that_jinja_gives(model, expression):
    source = untagged("llama3").replace("m.content | trim", expression)
    source = source.replace("{% for m in messages %}", "{% for m in messages %}{% set c = m.content %}")
    template, rows = ChatTemplate(source, "", {"bos_token": "<s>"}, "", {}), random_rows(60)
    text = Text(model, chat_template=source)
    assert list(map(text.decode, encoded(rows, text)["messages"])) == list(map(template.render, rows))


@pytest.mark.parametrize("read", [list, lambda rows: pa.Table.from_pylist(rows)], ids=["json", "structs"])
def test_a_shape_is_rendered_once(model, monkeypatch, read):
    calls, render = [], ChatTemplate._render
    monkeypatch.setattr(ChatTemplate, "_render", lambda *args: calls.append(1) or render(*args))
    rows = [{"messages": chat("q", f"<think>so {row}</think>a {row}\n", "q", "b")} for row in range(300)]
    rows[7]["messages"][1]["content"] = "a 7\n"
    text = Text(model, chat_template=untagged("drops_earlier_reasoning"))
    dataset = textfeed.read(read(rows)).encode(Build(workers=1), messages=text)
    assert answers(dataset) == [[f"a {row}\n<|im_end|>\n", "b<|im_end|>\n"] for row in range(300)]
    assert len(calls) < 60


# What a template may do with a tool `t` and a call `f`, and whether a stencil then serves.
WITH_TOOLS = [
    ("t | tojson", "f.name ~ f.arguments | tojson", True),
    ("[t] | tojson(indent=2)", "f | tojson(separators=(',', ':'))", True),
    ("t.function | tojson(indent='\t')", "f.name ~ '(' + f.arguments", True),
    ("t | tojson(sort_keys=true)", "f | tojson", False),
    ("t | tojson(ensure_ascii=true)", "f | tojson", False),
    ("t.function.name", "f | tojson", False),
    ("t | tojson", "f | tojson | tojson", False),
    ("t | tojson", "f | tojson ~ f.arguments | length", True),
    ("t | tojson", "f | tojson ~ ('n' in f.arguments)", False),
    ("t | tojson", "f | tojson ~ f.arguments.n", False),
    ("t | tojson", "f.name ~ f.arguments.items() | map('join', '=') | join", True),
    ("t | tojson", "f.name ~ f.arguments | dictsort | map('join', '=') | join", False),
    ("t | tojson", "f.name ~ (f.arguments + '' if 'x' not in f.arguments else '')", False),
    ("t | tojson", "f | tojson | replace('hen', 'cock')", False),
]


@pytest.mark.parametrize(("tool", "call", "is_served"), WITH_TOOLS)
def test_rows_with_tools_get_the_text_that_jinja_gives(model, monkeypatch, tool, call, is_served):
    source = f"{{% for t in tools %}}{{{{ {tool} }}}}{{% endfor %}}" + untagged("chatml").replace(
        "{{ m.tool_calls | tojson }}", f"{{% set f = m.tool_calls[0].function %}}{{{{ {call} }}}}"
    )
    rows = []
    for number, word in enumerate(["hen", 'é "{0}"', "a\\b\nc"] * 8):
        arguments = {"z": word, "n": [number, {}]} if number % 4 else {"a": word}
        function = {"name": f"f{number}", "arguments": json.dumps(arguments) if number % 2 else arguments}
        answer = {"role": "assistant", "content": "", "tool_calls": [{"id": word, "function": function}]}
        tools = [{"type": "function", "function": {"name": word, "about": {"b": number, "a": [word]}}}]
        rows.append({"messages": [*chat(word), answer], "tools": tools})
    turns = turns_of(source)
    expected = [turns(Row(*row.values())).spans for row in rows]
    calls = calls_of(Turns, monkeypatch)
    text = Text(model, chat_template=source)
    dataset = textfeed.read(rows).encode(Build(workers=1), messages=text)
    assert list(map(text.decode, dataset["messages"])) == list(map("".join, expected))
    assert answers(dataset) == [spans[1::2] for spans in expected]
    assert (len(calls) < 8) == is_served


def test_a_template_that_looks_into_arguments_runs_once_for_their_keys(model, monkeypatch):
    shown = "{% for c in m.tool_calls %}{{ c.name }}{% for k, v in c.arguments | items %} {{k}}={{v|tojson}}"
    source = untagged("chatml").replace("{{ m.tool_calls | tojson }}", shown + "{% endfor %}{% endfor %}")
    given = [{"a": f'"{row}"', "b": [str(row), 1]} for row in range(40)]
    calls = (
        {"name": "f", "arguments": json.dumps(each) if at % 2 else each} for at, each in enumerate(given)
    )
    rows = [[*chat("q"), {"role": "assistant", "tool_calls": [call]}] for call in calls]
    runs = calls_of(Turns, monkeypatch)
    found = answers(encoded(rows, Text(model, chat_template=source), Build(workers=1)))
    assert found == [[f'f a="\\"{row}\\"" b=["{row}", 1]<|im_end|>\n'] for row in range(40)]
    assert len(runs) < 10


@pytest.mark.parametrize("drawn", range(10))
def test_an_escaped_placeholder_is_no_number_whatever_digits_are_drawn(monkeypatch, drawn):
    monkeypatch.setattr("secrets.randbelow", lambda _: drawn)
    names = runpy.run_path(observing.__file__)
    assert not names["NUMBER"].search(ascii(names["placeholder"](0)))


def traces(count):
    """Few have the same layout."""
    rng, rows = random.Random(0), []
    text = lambda: rng.choice(["the", 'é "', "a\nb", "hen"]) + str(rng.random())  # noqa: E731
    for number in range(count):
        messages = [{"role": "system", "content": text()}] * (number % 2)
        for _ in range(rng.randint(1, 4)):
            messages += chat(text())
            for _ in range(rng.randint(0, 3)):
                calls = [{"function": {"name": text(), "arguments": {"a": text()}}}]
                messages += [{"role": "assistant", "content": "", "tool_calls": calls}]
                messages += [{"role": "tool", "content": text()}] * rng.randint(1, 2)
            messages += chat("", f"<think>{text()}</think>{text()}")[1:]
        rows.append(Row(messages, [{"function": {"name": text()}}] * rng.randint(1, 3)))
    return rows


# What a template may show for a content, and whether segments then serve most rows.
IN_TRACES = [
    ("m.content", True),
    ("m.content.split('</think>')[-1] if messages | length - loop.index > 3 else m.content", True),
    ("m.content ~ ('!' if messages | length is odd)", True),
    ("m.content ~ loop.index", False),
    ("m.content ~ messages[0].content", False),
    ("m.content.replace('hen', 'cock')", False),
    ("m.content if m.role != 'tool' or messages | length - loop.index < 25", False),
    ("m.content if m.role != 'system' or messages | length < 25", False),
]


@pytest.mark.parametrize(("shown", "is_served"), IN_TRACES)
def test_rows_with_new_layouts_get_the_spans_or_the_error_of_their_own(monkeypatch, shown, is_served):
    def outcome(render, row):
        try:
            return render(row)[0]
        except DataError as error:
            return str(error)

    monkeypatch.setattr("textfeed.encoding.chat.stencils.ROWS_BEFORE_A_STENCIL", 12)
    source = "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}"
    source += untagged("chatml").replace("m.content", shown)
    turns, rows = turns_of(source), traces(80)
    expected, stencils = [outcome(turns, row) for row in rows], Stencils(turns)
    assert [outcome(stencils, row) for row in rows[:60]] == expected[:60]
    runs = calls_of(Turns, monkeypatch)
    assert [outcome(stencils, row) for row in rows[60:]] == expected[60:]
    assert len(runs) < 10 or not is_served


@pytest.mark.parametrize("as_text", [False, True], ids=["objects", "text"])
def test_rows_with_tools_are_filled_in_bulk_unless_their_objects_are_odd(model, monkeypatch, as_text):
    spellings = ['{"b":1e2,"a":"\\u00e9<|im_end|>"}', '{"a": 1, "b": [{}], "a": 2}'] * 5
    odd = ["{    }", *(["[1, 2]", '{"a": 1} ', '{"a": 1}{}', "{'a': 1}"] * as_text)]
    messages, tools = [], []
    for number, spelling in enumerate([*spellings, *odd, *spellings]):
        arguments = json.dumps(spelling) if as_text else spelling
        call = f'{{"function": {{"name": "f\\"{number}", "arguments": {arguments}}}}}'
        messages.append([json.dumps(chat("q")[0]), f'{{"role": "assistant", "tool_calls": [{call}]}}'])
        tools.append(f'[{{"function": {{"name":"f{number}"}}}}]')
    source = "{{ tools | tojson(indent=1) }}" + untagged("chatml")
    turns = turns_of(source)
    expected = [turns(Row([*map(json.loads, a)], b)).spans for a, b in zip(messages, tools, strict=True)]
    table = pa.table({"messages": pa.array(messages).cast(pa.list_(pa.json_())), "tools": tools})
    alone = calls_of(Stencils, monkeypatch)
    text = Text(model, chat_template=source)
    dataset = textfeed.read(table).encode(Build(workers=1), messages=text)
    assert list(map(text.decode, dataset["messages"])) == list(map("".join, expected))
    assert answers(dataset) == [spans[1::2] for spans in expected]
    assert len(alone) == len(odd)


# What a template may do with the arguments `a`, and with each key `k` and number `n` in them.
WITH_NUMBERS = [
    ("k ~ n ~ '.5'", True),
    ("k ~ ([n] | tojson | safe) ~ (n is integer) ~ (n or '-')", True),
    ("k + n | tojson | safe", False),
    *((each, False) for each in ("n + 1", "-n", "n > 2", "n == 3", "n in [3]", "n is odd", "n is sameas 3")),
    *((each, False) for each in ("n | abs", "n.real < 0", "'%d' % n", "n | string | replace('-', '~')")),
    *((each, False) for each in ("a.k3", "a['k3']", "a.get('k3')", "'k3' in a", "{k: 1}.k3", "dict(a).k3")),
    *((each, False) for each in ("a | tojson(sort_keys=true)", "a | dictsort | first | first", "k | upper")),
    ("'abcdef'[:n] if n is integer", False),
    ("'aaaaa'.replace('a', 'b', n) if n is integer", False),
]


@pytest.mark.parametrize(("shown", "is_served"), WITH_NUMBERS)
def test_keys_and_numbers_get_the_text_that_jinja_gives(monkeypatch, shown, is_served):
    loop = "{% set f = m.tool_calls[0].function %}{% set a = f.arguments %}"
    loop += "{% for k, n in a | items if n is number %}"
    loop += f" {{{{ {shown} }}}}{{% endfor %}}{{{{ f.name }}}}"
    loop += "{% for k, v in a | items if v is string %} {{ v }}{% endfor %}"
    source = untagged("chatml").replace("{{ m.tool_calls | tojson }}", loop)
    turns, rows = turns_of(source), []
    for at, number in enumerate([1, 2, -3, 3, 10**17, 0, 0.5, -1e-9, 3.0, 5, 6, 7]):
        call = {"name": "f", "arguments": {f"k{at}": number, f"{'a<z'[at % 3]}{at}": 4}}
        rows.append(Row([*chat("q"), {"role": "assistant", "tool_calls": [{"function": call}]}]))
    expected, stencils = [(turns(row).spans, False) for row in rows], Stencils(turns)
    runs = calls_of(Turns, monkeypatch)
    assert list(map(stencils, rows)) == expected
    assert len(runs) < 12 or not is_served


@pytest.mark.parametrize(
    "result", [{"name": 'a "b"'}, [{"name": 'a "b"'}], [{"type": "hit", "text": 'a "b"'}]]
)
def test_a_result_that_becomes_json_text_is_escaped(model, result):
    text = Text(model, chat_template=untagged("chatml").replace("m.content", "m.content + ''"))
    dataset = encoded([[*chat("q", "a"), {"role": "tool", "content": result}, chat("q", "b")[1]]], text)
    assert json.dumps(result) in text.decode(dataset[0]["messages"])


@pytest.mark.parametrize("result", [{"degrees": 987}, {"all": {"city": "Paris"}}, 987, 0, {}])
@pytest.mark.parametrize("otherwise", ["''", "m.content | list | join if m.content is mapping else ''"])
def test_a_result_without_text_is_shown_alone_and_among_others(model, result, otherwise):
    source = untagged("chatml").replace("m.content", f"(m.content if m.content is string else {otherwise})")
    row = [*chat("q", "a"), {"role": "tool", "content": result}, chat("q", "b")[1]]
    text = Text(model, chat_template=source)
    shown = {text.decode(each["messages"]) for count in (1, 40) for each in encoded([row] * count, text)}
    assert len(shown) == 1 and f"tool\n{json.dumps(result)}" in shown.pop()


def test_a_template_that_looks_into_a_result_gets_the_real_one(model):
    source = untagged("chatml").replace("m.content", "(m.content if m.content is string else m.content.said)")
    row = [*chat("q", "a"), {"role": "tool", "content": {"said": "yes"}}, chat("q", "b")[1]]
    text = Text(model, chat_template=source)
    assert all("tool\nyes" in text.decode(each["messages"]) for each in encoded([row] * 40, text))


def test_tools_may_be_lists_text_and_empty_in_one_file(model, tmp_path):
    tools = [{"name": "é"}]
    rows = [{"messages": chat("q", "a"), "tools": each} for each in (tools, json.dumps(tools), "", None)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    text = Text(model, chat_template="{{ tools | tojson }}" + untagged("chatml"))
    dataset = textfeed.read(tmp_path / "a.jsonl").encode(messages=text)
    starts = [text.decode(row["messages"]).partition("<")[0] for row in dataset]
    assert starts == ['[{"name": "é"}]'] * 2 + ["null"] * 2


@pytest.mark.parametrize("read", [list, pa.Table.from_pylist], ids=["json", "structs"])
def test_parts_and_other_rows_keep_their_order_and_their_texts(model, read):
    def parts(*texts):
        return [{"type": "text", "text": text} for text in texts]

    chats = [chat(parts("q"), parts(f"a {row}", *"bc"[: row % 3])) for row in range(12)]
    for row in range(0, 12, 2):
        chats[row][1]["notes"] = [{"text": str(row)}]
    source = untagged("chatml").replace("m.content }}", "m.content }}{{ m.notes[0].text if m.notes }}")
    dataset = textfeed.read(read([{"messages": each} for each in chats]))
    found = answers(dataset.encode(messages=Text(model, chat_template=source)))
    assert found == [[f"a {row}{'bc'[: row % 3]}{'' if row % 2 else row}<|im_end|>\n"] for row in range(12)]


VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from(["content", '"content":', "a" * 70 + "\n"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["content", "a"]), inner),
    max_leaves=4,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.dictionaries(st.sampled_from(["content", "role", ":"]), VALUES), max_size=4), st.booleans()
)
def test_values_are_taken_out_as_python_reads_them(objects, is_ascii):
    def without(value, taken, key=None):
        if key == "a" and isinstance(value, dict) and value:
            return taken.append(value) or {}
        if isinstance(value, str) and (key == "content" or (key == "a" and len(dumps(value).encode()) > 4)):
            return taken.append(value) or ""
        if isinstance(value, dict):
            return {key: without(each, taken, key) for key, each in value.items()}
        return [without(each, taken) for each in value] if isinstance(value, list) else value

    dumps = functools.partial(json.dumps, ensure_ascii=is_ascii, indent=1 if is_ascii else None)
    broken = ['{"content": "a\\', '{"content": "\\ud800"}', '{"content": "\\u12"}', '{"a": {"}', '"', ""]
    rest, taken = take_values(Ragged.of_strings([*map(dumps, objects), *broken]), ["content"], "a")
    for number, each in enumerate(objects):
        expected = []
        assert json.loads(rest.decode()[number]) == without(each, expected)
        found = taken.values.slice(*taken.firsts[number : number + 2]).decode()
        pairs = zip(found, expected, strict=True)
        assert [json.loads(text) if isinstance(value, dict) else text for text, value in pairs] == expected
    assert (rest.decode()[len(objects) :], taken.firsts[len(objects)]) == (broken, len(taken.values))
