import numpy as np
import pytest

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import CausalLM

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def keras():
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    return keras


def test_batches_are_tensors_that_pass_through_tf_function(documents, tf):
    batch = next(iter(Loader(documents, 2, task=CausalLM("text", 8), to="tensorflow"))).to("/CPU:0")
    assert batch["labels"].dtype == tf.int64 and batch["labels"].device.endswith("CPU:0")
    assert batch["use_cache"] is False and batch.real.all()
    assert tf.function(lambda given: tf.reduce_sum(given["labels"]))(batch) == batch["labels"].numpy().sum()


def test_the_signature_fixes_only_what_cannot_vary(documents, tf):
    dataset = Loader(documents, 4).to_tf_dataset(["text", "name"], "label")
    assert dataset.cardinality() == 11
    assert dataset.element_spec == (
        {"text": tf.TensorSpec([None, None], tf.int64), "name": tf.TensorSpec([None], tf.string)},
        tf.TensorSpec([None], tf.int64),
        tf.TensorSpec([None], tf.float32),
    )
    packed = Loader(documents, 2, task=CausalLM("text", 8), drop_last=True).to_tf_dataset()
    assert packed.element_spec[0] == dict.fromkeys(
        ["input_ids", "position_ids"], tf.TensorSpec([2, 8], tf.int64)
    )
    assert len(list(packed)) == packed.cardinality()
    assert Loader(documents, 4).to_tf_dataset("text").element_spec == tf.TensorSpec([None, None], tf.int64)


def test_a_transform_may_give_any_shapes_and_text(documents, tf):
    def transform(batch, rng):
        count = int(rng.integers(1, 9))
        return {"cube": np.ones((count, 2, count)), "words": [["a", "b"]] * count, "count": count}

    loader = Loader(documents, 2, task=CausalLM("text", 8), drop_last=True, transform=transform)
    dataset = loader.to_tf_dataset(["cube", "words", "count"])
    assert dataset.element_spec == {
        "cube": tf.TensorSpec([None] * 3, tf.float64),
        "words": tf.TensorSpec([None] * 2, tf.string),
        "count": tf.TensorSpec([], tf.int64),
    }
    counts = [batch["count"] for batch in loader.at_epoch(0)]
    assert [each["cube"].shape[2] for each in dataset] == counts and len(set(counts)) > 1


def test_a_users_task_has_no_fixed_width(documents):
    class Noise(textfeed.tasks.Task):
        def collate(self, samples, rng):
            width = int(rng.integers(1, 9))
            return {"noise": np.zeros((len(samples), width)), "labels": samples["label"]}

    loader = Loader(documents, 4, task=Noise(), drop_last=True)
    labels = [batch["labels"].tolist() for batch in loader.at_epoch(0)]
    assert [y.tolist() for _, y, _ in loader.to_tf_dataset().as_numpy_iterator()] == labels


def test_kept_columns_have_a_value_for_each_packed_document(documents):
    loader = Loader(documents, 2, task=CausalLM("text", 8), drop_last=True, keep=["name", "label"])
    names = [batch["name"] for batch in loader.at_epoch(0)]
    given = [x["name"].astype(str).tolist() for x, _, _ in loader.to_tf_dataset(["name"]).as_numpy_iterator()]
    assert given == names and len(set(map(len, names))) > 1


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"x": np.zeros(2)}, "'x': .* does not fit int64"),
        ({"x": np.zeros((2, 2), int)}, "'x': .* has 2 axes"),
        ({"x": [[1], [1, 2]]}, "'x': .* lists of different lengths"),
        ({"x": [{}]}, "'x': .* only numbers or only text"),
        ({"y": 1}, "has no 'x'"),
    ],
)
def test_a_batch_that_leaves_the_signature_is_named(documents, tf, later, message):
    first = {"x": np.zeros(2, int)}
    loader = Loader(documents, 4, transform=lambda batch, rng: later if batch.rows[0] else first)
    with pytest.raises(tf.errors.OpError, match=f"(?s){message}"):
        list(loader.to_tf_dataset(["x"]))


def test_weights_need_a_target_for_each_row(documents):
    loader = Loader(documents, 4, transform=lambda batch, rng: batch | {"y": np.zeros(9, int)})
    with pytest.raises(UsageError, match="pass weights=False"):
        loader.to_tf_dataset("text", "y")
    assert next(iter(loader.to_tf_dataset("text", "y", weights=False)))[1].shape == (9,)


def test_an_unknown_key_is_refused(documents):
    with pytest.raises(UsageError, match="no 'labels', only"):
        Loader(documents, 4).to_tf_dataset("text", "labels")


def test_causal_targets_are_the_next_tokens(documents):
    loader = Loader(documents, 3, task=CausalLM("text", 8))
    dataset = loader.to_tf_dataset("input_ids").as_numpy_iterator()
    for batch, (ids, targets, weights) in zip(loader.at_epoch(0), dataset, strict=True):
        assert weights.sum() == batch.loss_tokens and targets.min() >= 0
        np.testing.assert_array_equal(targets[weights > 0], np.roll(ids, -1, axis=1)[weights > 0])


@pytest.mark.parametrize("side", ["left", "right"])
def test_filler_padding_and_unlabelled_rows_weigh_nothing(side):
    rows = [{"text": "a", "label": 0, "score": -3}, {"text": "a b", "label": -1, "score": 1}] * 4
    data = textfeed.read(rows[:7]).encode(
        text=textfeed.Text("split"), label=textfeed.Label(unlabelled=-1), score=textfeed.Number("int64")
    )
    loader = Loader(data, 4, rank=1, world_size=2, pad_side=side)
    ((_, targets, weights),) = loader.to_tf_dataset("text", ["text", "label", "score"]).as_numpy_iterator()
    short = [0, 1] if side == "left" else [1, 0]
    assert weights["text"].tolist() == [short, [1, 1], short, [0, 0]]
    assert weights["label"].tolist() == [1, 0, 1, 0]
    assert weights["score"].tolist() == [1, 1, 1, 0] and targets["score"][0] == -3


def test_the_loaders_state_counts_what_the_dataset_gave(documents):
    loader, other = (Loader(documents, 4, shuffle=True) for _ in range(2))
    running = loader.to_tf_dataset("text").as_numpy_iterator()
    next(running), next(running), next(running)
    other.load_state_dict(loader.state_dict())
    resumed = [ids.tolist() for ids in other.to_tf_dataset("text").as_numpy_iterator()]
    assert resumed[:8] == [ids.tolist() for ids in running]


@pytest.mark.parametrize("size", [{"batch_size": 4}, {"max_tokens": 48}], ids=str)
def test_keras_fits_on_the_loaders_epochs_and_misses_no_batch(documents, keras, size):
    seen = []

    class Recording(keras.Sequential):
        def train_step(self, data):
            seen.append(data[0].numpy().tolist())
            return super().train_step(data)

    layers = keras.layers
    model = Recording([layers.Embedding(32, 4), layers.GlobalAveragePooling1D(), layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
    loaders = (Loader(documents, shuffle=True, seed=seed, **size) for seed in range(99))
    loader = next(each for each in loaders if "batch_size" in size or len(each.at_epoch(1)) > len(each))
    epochs = [[batch["text"].tolist() for batch in loader.at_epoch(epoch)] for epoch in range(5)]
    model.fit(loader.to_tf_dataset("text", "label"), epochs=4, shuffle=False, verbose=0)
    assert seen == [batch for epoch in epochs for batch in epoch][: 4 * len(epochs[0])]


def test_keras_learns_and_evaluates_a_language_model(documents, keras):
    model = keras.Sequential([keras.layers.Embedding(32, 8), keras.layers.Dense(32)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="mean_with_sample_weight")
    model.compile(keras.optimizers.Adam(0.05), loss)
    train, held = (Loader(documents, 4, shuffle=each, task=CausalLM("text", 8)) for each in (True, False))
    history = model.fit(
        train.to_tf_dataset("input_ids"),
        validation_data=held.to_tf_dataset("input_ids"),
        epochs=3,
        shuffle=False,
        verbose=0,
    ).history
    assert history["val_loss"][2] < history["val_loss"][0]
    assert train.epoch == 3
