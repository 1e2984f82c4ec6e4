"""With a dict of fields, the keys show where the header is and what parts its cells."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "content",
    [
        "text;label\r\nfine, really;yes\r\ndull;no\r\n",
        'Reviews of 2024\n\n Text,LABEL,\n"fine, really",yes,\n,,\ndull,no,\n',
        '# Exported today\ntext,label\n"fine, really",yes\ndull,no\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    pytest.importorskip("torch")
    from textfeed.torchtext import data

    (path := tmp_path / "données.csv").write_bytes(content.encode())
    fields = {"text": ("text", data.Field()), "label": ("label", data.LabelField())}
    rows = [(each.text, each.label) for each in data.TabularDataset(path, "csv", fields)]
    assert rows == [(["fine,", "really"], "yes"), (["dull"], "no")]
