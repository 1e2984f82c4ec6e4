"""Comments above a CoNLL sentence, and tokens that start with `#` (case 84)."""

import pytest

COMMENTS = [
    "# id = 1",
    "# sent_id = a-1\n# text = #1 is # here",
    "# newdoc id = d\n# newpar",
    "# id=1",
    "#id = 1",
    "# text =",
    "# this sentence was checked twice over",
    "# id 5239-d808 of them all\tdomain=en",
]


@pytest.mark.parametrize("comment", COMMENTS)
@pytest.mark.parametrize("delimiter", [" ", "\t"])
@pytest.mark.parametrize("width", [2, 3, 4])
def test_comments_go_and_hash_tokens_stay(write, read, comment, delimiter, width):
    sentences = [["#", "1", "#"], ["#nlp", "=", "is"], ["to", "#"]]
    text = "\n".join(
        f"{comment}\n"
        + "".join(delimiter.join([token, *["#"] * (width - 2), "O"]) + "\n" for token in tokens)
        for tokens in sentences
    )
    assert read(write("a.conll", text), sizes=[7, 999])["tokens"] == sentences


def test_a_broken_line_within_a_sentence_is_no_comment(write, refusal):
    assert refusal(write("a.conll", "to O\n# O extra\n")).startswith("a.conll, line 2: '# O extra' has 3")
