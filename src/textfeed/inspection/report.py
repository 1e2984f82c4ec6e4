"""`Report`: the figures, with the methods that print and save them."""

from __future__ import annotations

import dataclasses
import json

from textfeed._base.files import expanded, write_whole
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import InputFiles, refuse_inputs
from textfeed.inspection.figures import Figures
from textfeed.inspection.page import as_page
from textfeed.inspection.terminal import as_text

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, repr=False)
class Report(Figures):
    """What `inspect` found. Print it, save it as an HTML page, or read its figures.

    Rows are numbered from 0. Wherever a figure differs by split, a dict maps each split's name to it.

    Args:
        title: The heading, by default the names of the inputs.
        rows: The number of rows in each split.
        skipped: For each split, how many bad rows `skip_bad_rows` left out, and the first of them.
        columns: Which columns were taken as text and as labels, which were not used, and which were guessed.
        findings: What needs attention, the most serious first. Each has a `level`, a `kind`, a `message`
            and `advice`.
        texts: For each text column, the distribution of its lengths and what a maximum length would cut.
        vocabularies: For each vocabulary, its most frequent tokens, its coverage and the unknown words.
        labels: For each label column, how often each class occurs.
        repeats: The exact and near duplicates within each split, and what two splits share.
        batches: The padding and truncation in one epoch of the first split, with a sample batch.
        conversations: For chat data, the first row with its learned text marked, and what each length
            would lose.
        mixing: For a mix or a token budget, each source's tokens and how many passes over it are made.
        input_files: The files that were inspected, which `save_html` refuses to overwrite.

    Example:
        ```python
        report = textfeed.inspect("examples/data/train.jsonl")
        print(report)
        problems = [finding.message for finding in report.findings if finding.level == "problem"]
        ```
    """

    input_files: InputFiles = dataclasses.field(default_factory=InputFiles, compare=False)

    def __repr__(self) -> str:
        return as_text(self, colour=False)

    def to_json(self) -> str:
        """Return the figures as JSON, with a key for each field but `input_files`, and a `version`.

        Example:
            ```python
            import json

            figures = json.loads(textfeed.inspect("examples/data/train.jsonl").to_json())
            assert figures["rows"] == {"train": 60}
            ```
        """
        figures = dataclasses.asdict(self)
        del figures["input_files"]
        return json.dumps({"version": FORMAT_VERSION} | figures)

    def to_html(self) -> str:
        """Return the report as one HTML page, which loads nothing and has no script.

        The page quotes the data: sample batches, repeated rows and words.

        Raises:
            ImportError: If the extra `html` is not installed.

        Example:
            ```python
            page = textfeed.inspect("examples/data/train.jsonl").to_html()
            ```
        """
        return as_page(self)

    def save_html(self, path: FilePath) -> None:
        """Write the page of `to_html` to a file.

        Args:
            path: A local file. It is replaced if it exists.

        Raises:
            UsageError: If `path` is one of the inspected files.

        Example:
            ```python
            textfeed.inspect("examples/data/train.jsonl").save_html("report.html")
            ```
        """
        refuse_inputs([expanded(path)], self.input_files)
        write_whole(expanded(path), self.to_html().encode())
