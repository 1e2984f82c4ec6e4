import json
import pickle
import random

import pytest

from textfeed import UsageError
from textfeed.torchtext import data

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def dataset(tmp_path, torch):
    generator = random.Random(0)
    rows = (f"{'w ' * generator.randint(1, 40)},{n}\n" for n in range(5000))
    (tmp_path / "rows.csv").write_text("".join(rows))
    text = data.Field(include_lengths=True, tensor_type=torch.FloatTensor)
    made = data.TabularDataset(
        tmp_path / "rows.csv", "csv", [("text", text), ("n", data.LabelField(use_vocab=False))]
    )
    text.build_vocab(made)
    return made


def numbers(batches):
    return [each.n.tolist() for each in batches]


@pytest.mark.parametrize("key", [None, lambda x: len(x.text), lambda x: "".join(x.text)])
def test_a_training_iterator_buckets_and_gives_each_example_once(dataset, key, torch):
    iterator = data.BucketIterator(dataset, 16, sort_key=key)
    batches = list(iterator)
    assert len(batches) == len(iterator) and sorted(torch.cat([each.n for each in batches])) == list(
        range(5000)
    )
    assert sum(each.text[1].sum() for each in batches) / sum(each.text[0].numel() for each in batches) > 0.95
    widths = [len(each.text[0]) for each in batches[:50]]
    assert widths != sorted(widths) and numbers(iterator) != numbers(batches)
    assert [each.dtype for each in batches[0].text] == [torch.float32, torch.int64]


def test_the_global_seed_fixes_the_order_and_iterators_differ(dataset):
    def orders():
        random.seed(1)
        return [numbers(data.Iterator(dataset, 64)) for _ in range(2)]

    first, second = orders()
    assert [first, second] == orders() and first != second


@pytest.mark.parametrize("kind", [data.Iterator, data.BucketIterator])
def test_a_repeating_iterator_resumes(dataset, kind):
    iterator = kind(dataset, 700, repeat=True)
    batches = iter(iterator)
    for _ in range(11):
        next(batches)
    assert iterator.epoch == 1
    resumed = kind(dataset, 700, repeat=True)
    resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
    for _, one, other in zip(range(12), batches, resumed, strict=False):
        assert one.n.equal(other.n)


def test_a_resumed_evaluation_can_be_put_back_in_order(dataset):
    first, resumed = (data.Iterator(dataset, 700, train=False) for _ in range(2))
    outputs = next(iter(first)).n.tolist()
    resumed.load_state_dict(first.state_dict())
    outputs += [n for each in numbers(resumed) for n in each]
    assert resumed.restore_order(outputs) == list(range(5000))


def test_evaluation_can_be_put_back_in_order(dataset):
    _, part = dataset.split()
    _, evaluation = data.BucketIterator.splits((dataset, part), batch_sizes=(8, 50))
    outputs = [n for each in numbers(evaluation) for n in each]
    assert evaluation.restore_order(outputs) == list(map(int, part.n)) != outputs
    batch = next(iter(evaluation))
    assert [int(part[row].n) for row in batch.rows] == batch.n.tolist()
    assert "[.n]:[torch.LongTensor of size 50]" in str(batch)


def test_devices(dataset, torch):
    for device in (-1, "cpu", torch.device("meta")):
        batch = next(iter(data.Iterator(dataset, 2, device=device)))
        assert {each.device.type for each in (*batch.text, batch.n)} == {getattr(device, "type", "cpu")}
    if torch.cuda.is_available():
        assert next(iter(data.Iterator(dataset, 2, device=0))).n.is_cuda
    else:
        with pytest.warns(UserWarning, match="stay on the CPU"):
            data.Iterator(dataset, 2, device=0)


def test_edits_of_examples_and_vocabularies_reach_the_next_epoch(dataset):
    iterator, vocab = data.Iterator(dataset, 1, shuffle=False), dataset.fields["text"].vocab
    dataset[0].text[:] = ["w", "new"]
    assert next(iter(iterator)).text[0].tolist() == [[2], [0]]
    assert vocab.stoi["w"] == 2 and next(iter(iterator)).text[0].tolist() == [[2], [0]]
    vocab.stoi["w"], vocab.stoi["<unk>"] = 0, 2
    assert next(iter(iterator)).text[0].tolist() == [[0], [0]]
    vocab.stoi["w"], vocab.stoi["new"] = 2, 7
    assert next(iter(iterator)).text[0].tolist() == [[2], [7]]
    vocab.stoi = {"w": 1, "<pad>": 0}
    with pytest.raises(KeyError, match="'new'"):
        next(iter(iterator))


def test_a_wrong_key_stops_only_the_programs_that_it_stops_in_torchtext(dataset):
    with pytest.warns(UserWarning, match="sort_key raised AttributeError.*comment"):
        batches = list(data.BucketIterator(dataset, 16, sort_key=lambda x: len(x.comment)))
    assert sum(map(len, batches)) == 5000
    assert max(int(each.text[1].max() - each.text[1].min()) for each in batches) <= 5
    with pytest.raises(AttributeError, match="comment"):
        list(data.BucketIterator(dataset, 16, sort_key=lambda x: len(x.comment), sort_within_batch=True))


def test_an_iterator_without_a_key_pickles(dataset):
    iterator = data.BucketIterator(dataset, 16)
    assert numbers(pickle.loads(pickle.dumps(iterator))) == numbers(iterator)


def test_a_dataset_may_compute_its_examples(dataset):
    class Growing(data.Dataset):
        def __getitem__(self, index):
            self.examples[index].text.append("w")
            return self.examples[index]

    iterator = data.Iterator(Growing(dataset.examples[:1], dataset.fields), 1)
    first, second = (int(each.text[1]) for _ in range(2) for each in iterator)
    assert second == first + 1


@pytest.mark.parametrize("count", [16, 17, 23, 40])
def test_no_token_is_a_language_models_target_twice(count, torch):
    fields = [("text", data.Field(use_vocab=False))]
    text = data.Dataset([data.Example.fromlist([list(range(count))], fields)], fields)
    iterator = data.BPTTIterator(text, 8, 2, train=False)
    windows = list(iterator)
    assert len(windows) == len(iterator) and all(each.target.equal(each.text + 1) for each in windows)
    targets = torch.cat([each.target for each in windows]).flatten().tolist()
    assert len(set(targets)) == len(targets) == count // 8 * 8 - 8
    with pytest.raises(UsageError, match="two tokens a stream"):
        list(data.BPTTIterator(text, count // 2 + 1, 2))


def test_the_order_follows_an_edit_inside_a_value(torch):
    fields = [("meta", data.RawField())]
    examples = [data.Example.fromlist([{"loss": n}], fields) for n in range(3)]
    iterator = data.Iterator(data.Dataset(examples, fields), 1, lambda x: x.meta["loss"], train=False)
    assert [each.rows[0] for each in iterator] == [0, 1, 2]
    examples[0].meta["loss"] = 9
    assert [each.rows[0] for each in iterator] == [1, 2, 0]


def test_batches_is_an_iterator_and_datasets_add_up(dataset):
    iterator = data.Iterator(dataset, 2, shuffle=False)
    iterator.create_batches()
    assert [next(iterator.batches), next(iterator.batches)] == [dataset[:2], dataset[2:4]]
    assert (dataset + dataset)[5001] is dataset[1]
