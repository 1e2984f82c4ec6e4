"""Both sides get only files that are already there, so neither downloads anything."""

import pickle
import random
import shutil
import ssl
import zipfile
from collections import Counter

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*the header gives")]
TOKENS = ["<unk>", "the", " of ", "The", "no such", "cat", "the", "é"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def ours(torch, tmp_path, monkeypatch):
    from textfeed.torchtext import vectors

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vectors.aliases, "fetch", lambda *_: pytest.fail("the file should be found"))
    return vectors


@pytest.fixture
def theirs(monkeypatch):
    module = pytest.importorskip("torchtext.vocab")
    # It turns off the checks of certificates. This has them turned on again after the test.
    monkeypatch.setattr(ssl, "_create_default_https_context", ssl._create_default_https_context)
    monkeypatch.setattr(module, "urlretrieve", lambda *_, **__: pytest.fail("the file should be found"))
    return module


@pytest.fixture
def folder(tmp_path):
    chance, folder = random.Random(0), tmp_path / ".vector_cache"
    folder.mkdir()
    grams = ["2gram-#BEGIN#t", "2gram-th", "3gram-the", "4gram-the#END#", "2gram-at", "2gram-<u"]
    files = {
        "glove.6B.50d.txt": (["the", "of", "cat", "é", "of"], 50),
        "wiki.simple.vec": (["The", "cat"], 300),
        "charNgram.txt": (grams, 100),
    }
    for name, (tokens, dim) in files.items():
        lines = [" ".join([token, *(repr(chance.gauss(0, 1)) for _ in range(dim))]) for token in tokens]
        (folder / name).write_text("\n".join(lines) + "\n", "utf-8")
    return folder


@pytest.mark.parametrize("max_vectors", [None, 0, 40])
@pytest.mark.parametrize(
    "name", ["glove.6B.50d.head.txt", "wiki.en.head.vec", "lee_fasttext.vec", "crime-and-punishment.vec"]
)
def test_real_files(ours, theirs, torch, shared_data, name, max_vectors):
    path = str(shared_data / "vectors" / name)
    got, wanted = (side.Vectors(path, max_vectors=max_vectors) for side in (ours, theirs))
    for _ in ("before the tensor is made", "after"):
        assert (len(got), got.dim) == (len(wanted), wanted.dim)
        for tokens in (TOKENS, "The"):
            for backup in (False, True):
                assert torch.equal(*(side.get_vecs_by_tokens(tokens, backup) for side in (got, wanted)))
        assert all(torch.equal(got[token], wanted[token]) for token in TOKENS)
        assert (got.itos, got.stoi) == (wanted.itos, wanted.stoi)
        assert torch.equal(got.vectors, wanted.vectors)


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize(
    "names", ["glove.6B.50d", "charngram.100d", ["fasttext.simple.300d", "charngram.100d", "glove.6B.50d"]]
)
def test_a_vocabulary_gets_the_same_matrix(ours, theirs, torch, folder, names, is_random):
    unk_init = torch.Tensor.normal_ if is_random else None
    given = names[:]
    torch.manual_seed(0)
    got = ours.vectors_for(TOKENS, names, unk_init)
    assert names == given
    vocab = theirs.Vocab(Counter())
    vocab.itos = TOKENS
    torch.manual_seed(0)
    vocab.load_vectors(given, unk_init=unk_init)
    assert torch.equal(got, vocab.vectors)


def test_charngram_and_the_aliases(ours, theirs, torch, folder):
    assert torch.equal(*(side.CharNGram().get_vecs_by_tokens(TOKENS) for side in (ours, theirs)))
    got, wanted = (
        {name: (made.func.__name__, made.keywords) for name, made in side.pretrained_aliases.items()}
        for side in (ours, theirs)
    )
    assert got == wanted


def test_load_vectors_hands_its_options_to_an_alias(ours, folder):
    from textfeed.torchtext.vocab import Vocab

    vocab = Vocab({"the": 2, "cat": 1}, specials=[])
    vocab.load_vectors("glove.6B.50d", max_vectors=2)
    assert vocab.vectors.any(dim=1).tolist() == [True, False]


def test_files_in_a_cache_folder_are_used_and_pickles_are_not(ours, folder, tmp_path):
    checks = ssl._create_default_https_context
    (folder / "glove.6B.50d.txt.pt").write_bytes(b"not a pickle")
    wanted = ours.GloVe("6B", 50)["cat"].tolist()
    (tmp_path / "other").mkdir()
    with zipfile.ZipFile(tmp_path / "other" / "glove.6B.zip", "w") as archive:
        archive.write(folder / "glove.6B.50d.txt", "glove.6B.50d.txt")
    (folder / "glove.6B.50d.txt").write_text("cat 1 2\n")
    assert ours.GloVe("6B", 50)["cat"].tolist() == [1, 2]
    assert ours.vectors_for(["cat"], "glove.6B.50d", cache="other").tolist() == [wanted]
    assert ssl._create_default_https_context is checks


def test_edits_and_subclasses_take_effect(ours, folder):
    glove = ours.GloVe("6B", 50, unk_init=lambda tensor: tensor + 5)
    glove.stoi["feline"] = glove.stoi["cat"]
    glove.vectors[glove.stoi["cat"]] = 2
    assert ours.vectors_for(["feline", "yak"], glove)[:, 0].tolist() == [2, 5]

    class Lowering(ours.GloVe):
        def __getitem__(self, token):
            return super().__getitem__(token.lower())

    assert ours.vectors_for(["CAT"], Lowering("6B", 50)).tolist() == [ours.GloVe("6B", 50)["cat"].tolist()]


def test_a_pickle_outlives_the_cache(ours, torch, folder, home):
    wanted = ours.vectors_for(TOKENS, "glove.6B.50d")
    pickled = pickle.dumps(ours.GloVe("6B", 50))
    shutil.rmtree(home)
    assert torch.equal(ours.vectors_for(TOKENS, pickle.loads(pickled)), wanted)


def test_errors_are_of_the_classes_that_programs_catch(ours):
    with pytest.raises(RuntimeError, match="no vectors found at"):
        ours.Vectors("absent.txt")
    with pytest.raises(ValueError, match=r"glove\.6B\.100d"):
        ours.vectors_for(["a"], "glove.6B.7d")
