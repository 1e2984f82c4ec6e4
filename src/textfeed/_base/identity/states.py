"""The state of an object: what decides its behaviour, without the caches that grow as it is used.

For most objects that is what they pickle. The adapters here cover classes that pickle too much or too
little. They are looked up by the class's name, so no library is imported for them.
"""

import contextlib
import copyreg
import importlib
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from textfeed._base.identity.origins import is_users, package_of

_PICKLE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
# The sum of the frequencies in jieba's own dictionary. Adding a word raises it.
_JIEBA_STOCK_TOTAL = 60_101_967
_TRANSFORMERS_BOOKKEEPING = (
    *("cache", "deprecation_warnings", "files_loaded", "init_inputs", "init_kwargs"),
    *("name_or_path", "verbose"),
)


class State(NamedTuple):
    value: object
    portable: bool = True
    """Whether a pickled copy behaves the same."""


class GlobalName(NamedTuple):
    """The state of an object that is known by nothing but its name in a module."""

    module: str
    name: str


def state_of(value: Any) -> State:
    """Raises whatever the object raises if it will not give its state."""
    kind = type(value)
    keys = ((package_of(base.__module__), base.__name__) for base in kind.__mro__)
    adapter = next((_ADAPTERS[key] for key in keys if key in _ADAPTERS), None)
    state = (adapter or _pickle_state)(value)
    is_complete = type(state.value) is GlobalName or not (adapter or _pickles_its_own_way(kind))
    if is_complete or not is_users(kind.__module__):
        return state
    # An adapter or a custom pickle may leave out attributes that the user's methods read.
    return State((state.value, object.__getstate__(value)), portable=issubclass(kind, Enum))


def changed_settings(package: str) -> object | None:
    """A library's global or per-thread settings, for the few libraries where we know how to read them."""
    if package == "jieba" and package in sys.modules:
        return _jieba(sys.modules[package].dt).value
    if package == "decimal":
        context = importlib.import_module(package).getcontext()
        traps = sorted(trap.__name__ for trap, is_on in context.traps.items() if is_on)
        return context.prec, context.rounding, traps
    if package == "numpy" and "raise" in sys.modules[package].geterr().values():
        return str(sys.modules[package].geterr())
    return None


def _pickle_state(value: Any) -> State:
    # A `__dict__` is made when it is first asked for, and the pickle of a `partial` tells whether it was.
    with contextlib.suppress(AttributeError):
        object.__getattribute__(value, "__dict__")
    reducer: Any = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return State(GlobalName(getattr(value, "__module__", type(value).__module__), reduced))
    return State(tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced))


def _pickles_its_own_way(kind: type) -> bool:
    return any(getattr(kind, hook, None) is not getattr(object, hook, None) for hook in _PICKLE_HOOKS)


def _attributes(value: Any, *left_out: str) -> dict[str, Any]:
    return {name: item for name, item in sorted(vars(value).items()) if name not in left_out}


def _without(*caches: str) -> Callable[[Any], State]:
    return lambda value: State(_attributes(value, *caches))


def _declared(*attributes: str) -> Callable[[Any], State]:
    """For what pickles as its name, which says enough only if it is a library's."""

    def state(value: Any) -> State:
        if not is_users(value.__module__):
            return _pickle_state(value)
        return State([getattr(value, name) for name in attributes], portable=False)

    return state


def _cached_property(descriptor: Any) -> State:
    return State(descriptor.func, portable=not hasattr(descriptor, "lock"))  # Python 3.11 gives it a lock.


def _tokenizers(tokenizer: Any) -> State:
    # Padding and truncation count here: a bare tokenizer applies them. The flag is in no JSON and no pickle.
    splits_special_tokens = getattr(tokenizer, "encode_special_tokens", False)
    return State((tokenizer.to_str(), splits_special_tokens), portable=not splits_special_tokens)


def _transformers(tokenizer: Any) -> State:
    paths = [name for name in vars(tokenizer) if name.endswith("_file")]
    state = _attributes(tokenizer, *_TRANSFORMERS_BOOKKEEPING, *paths)
    if hasattr(backend := state.get("_tokenizer"), "to_str"):
        # Each call sets the backend's padding and truncation anew. They come before this key.
        definition = backend.to_str()  # type: ignore[union-attr]
        state["_tokenizer"] = definition[definition.index('"added_tokens":') :]
        for copy_of_backend in ("_vocab", "_merges", "vocab", "merges"):
            state.pop(copy_of_backend, None)
        return State((state, type(backend)))
    # Some pure-Python tokenizers read their files again when they are unpickled.
    return State(state, portable=False)


def _sentencepiece(processor: Any) -> State:
    if isinstance(pickled := processor.__getstate__(), dict):
        return State(pickled)
    # In older versions its pickle holds the model alone, without options such as `add_bos`.
    options = _attributes(processor, "this")
    return State((pickled, options), portable=options == _attributes(type(processor)(), "this"))


def _spacy_language(nlp: Any) -> State:
    underscore = sys.modules["spacy.tokens.underscore"].Underscore
    extensions = underscore.doc_extensions, underscore.span_extensions, underscore.token_extensions
    state = nlp.tokenizer, nlp.vocab, tuple(nlp.components), nlp.disabled, nlp.max_length, extensions
    return State(state, portable=not any(extensions))


def _spacy_tokenizer(tokenizer: Any) -> State:
    _, rules, *_ = tokenizer.__reduce__()
    return State((rules, tokenizer.faster_heuristics), portable=tokenizer.faster_heuristics)


def _spacy_vocab(vocab: Any) -> State:
    # The strings and lexemes grow with use. Of them, keep what `vocab[word].is_stop = ...` has changed.
    is_stop = vocab.lex_attr_getters.get(sys.modules["spacy.attrs"].IS_STOP, lambda _: False)
    overruled = {word.text for word in vocab if word.is_stop != is_stop(word.text)}
    tables = {name: dict(vocab.lookups.get_table(name)) for name in sorted(vocab.lookups.tables)}
    vectors = vocab.vectors.to_bytes(exclude=["strings"])
    state = vocab.lex_attr_getters, vocab.get_noun_chunks, overruled, vectors
    return State((state, {name: table for name, table in tables.items() if table}), portable=not overruled)


def _spacy_trained_pipe(pipe: Any) -> State:
    model = pipe.model.to_dict()
    for attributes in model["attrs"]:
        attributes.pop("dropout_rate", None)  # The first prediction sets it to zero.
    return State((pipe.to_bytes(exclude=["vocab", "model"]), model, pipe.vocab))


def _nltk_corpus(corpus: Any) -> State:
    # On first use a stock corpus turns itself into an object of another class.
    for name, stock in vars(sys.modules["nltk.corpus"]).items():
        if stock is corpus:
            return State(GlobalName("nltk.corpus", name), portable=False)
    return _pickle_state(corpus)


def _nltk_punkt_parameters(parameters: Any) -> State:
    # Looking a word up adds it with a zero.
    contexts = {word: flags for word, flags in parameters.ortho_context.items() if flags}
    return State((_attributes(parameters, "ortho_context"), contexts))


def _jieba(tokenizer: Any) -> State:
    deleted = sys.modules["jieba.finalseg"].Force_Split_Words
    if tokenizer.dictionary is None and tokenizer.total in (0, _JIEBA_STOCK_TOTAL) and not deleted:
        return State(None)  # The stock dictionary, loaded or not, which jieba's version identifies.
    tokenizer.check_initialized()
    return State((tokenizer.FREQ, tokenizer.total, tokenizer.user_word_tag_tab, deleted))


def _mapped_array(array: Any) -> State:
    return State(array.view(sys.modules["numpy"].ndarray))  # Its pickle would be a copy.


def _torch_tensor(tensor: Any) -> State:
    # Its pickle holds a memory address.
    data = tensor.detach().cpu().contiguous().view(-1).view(sys.modules["torch"].uint8).numpy()
    return State((str(tensor.dtype), tuple(tensor.shape), data))


_ADAPTERS: dict[tuple[str, str], Callable[[Any], State]] = {
    ("enum", "Enum"): lambda member: State((member.name, member.value)),
    ("functools", "cached_property"): _cached_property,
    ("builtins", "property"): lambda descriptor: State((descriptor.fget, descriptor.fset, descriptor.fdel)),
    ("builtins", "classmethod"): lambda descriptor: State(descriptor.__func__),
    ("builtins", "staticmethod"): lambda descriptor: State(descriptor.__func__),
    ("builtins", "mappingproxy"): lambda proxy: State(tuple(proxy.items())),
    ("builtins", "sentinel"): _declared("__name__"),
    ("typing", "NewType"): _declared("__name__", "__supertype__"),
    ("typing", "TypeAliasType"): _declared("__name__", "__value__"),
    ("typing", "TypeVar"): _declared("__name__", "__bound__", "__constraints__"),
    ("dataclasses", "Field"): lambda field: State((field.name, field.default, field.metadata)),
    ("logging", "Logger"): lambda _: State(None),
    ("_thread", "lock"): lambda _: State(None, portable=False),
    ("_thread", "RLock"): lambda _: State(None, portable=False),
    ("regex", "Pattern"): lambda pattern: State((pattern.pattern, pattern.flags, pattern.named_lists)),
    ("jieba", "Tokenizer"): _jieba,
    ("nltk", "CorpusReader"): _nltk_corpus,
    ("nltk", "LazyCorpusLoader"): _nltk_corpus,
    ("nltk", "PunktParameters"): _nltk_punkt_parameters,
    ("nltk", "RegexpTokenizer"): _without("_regexp"),
    ("numba", "Dispatcher"): lambda compiled: State((compiled.py_func, compiled.targetoptions)),
    ("numpy", "memmap"): _mapped_array,
    ("sentencepiece", "SentencePieceProcessor"): _sentencepiece,
    ("spacy", "Language"): _spacy_language,
    ("spacy", "Lemmatizer"): _without("cache", "_validated"),
    ("spacy", "Tokenizer"): _spacy_tokenizer,
    ("spacy", "TrainablePipe"): _spacy_trained_pipe,
    ("spacy", "Vocab"): _spacy_vocab,
    ("textfeed", "Files"): _without("_traits", "_sizes", "_digests", "map"),
    ("textfeed", "Remote"): lambda remote: State(str(remote)),  # The pickles of these two hold credentials.
    ("textfeed", "RemoteInput"): lambda file: State((file.name, file.digest())),
    ("tokenizers", "Tokenizer"): _tokenizers,
    ("torch", "Tensor"): _torch_tensor,
    ("transformers", "PreTrainedTokenizerBase"): _transformers,
}
