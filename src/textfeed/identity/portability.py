"""Whether a function can run in other processes. Any doubt means no, which only costs speed."""

from dataclasses import dataclass

from textfeed.identity.origins import package_of

# Modules whose results depend on their arguments alone, and not on settings made in this process.
_STATELESS = frozenset(
    {"abc", "argparse", "array", "ast", "base64", "binascii", "builtins", "codecs", "collections"}
    | {"contextlib", "copy", "copyreg", "dataclasses", "difflib", "enum", "fractions", "functools", "hashlib"}
    | {"html", "itertools", "json", "keyword", "logging", "math", "operator", "re", "reprlib", "statistics"}
    | {"string", "struct", "textwrap", "types", "typing", "unicodedata", "urllib", "zlib"}
    | {"ftfy", "nltk", "numpy", "regex", "sacremoses", "sentencepiece", "spacy", "thinc", "tokenizers"}
    | {"transformers", "unidecode"}
)
_STATEFUL_WITHIN = ("numpy.random", "urllib.request")


@dataclass
class Portability:
    """The evidence, gathered during a walk."""

    ruled_out: bool = False
    # Harmless apart. Together they may be a `seen` set or a counter, of which each worker would keep its own.
    captures_mutable: bool = False
    mutates: bool = False
    writes_state: bool = False

    @property
    def may_remember(self) -> bool:
        return self.writes_state or (self.captures_mutable and self.mutates)

    @property
    def holds(self) -> bool:
        return not (self.ruled_out or self.may_remember)

    def require(self, condition: bool) -> None:
        self.ruled_out |= not condition

    def rule_out(self) -> None:
        self.ruled_out = True

    def note_library(self, module: str) -> None:
        package = package_of(module).lstrip("_")
        self.require(package in _STATELESS and not module.startswith(_STATEFUL_WITHIN))
