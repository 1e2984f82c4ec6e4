"""Continues T5's pretraining: a transform replaces spans of packed text with sentinel tokens.

python examples/t5_span_corruption.py path/to/corpus.txt
"""

import argparse
import itertools

import numpy as np
import torch
import transformers

import textfeed

NOISE_RATE, MEAN_SPAN = 0.15, 3


def random_sizes(total, count, rng):
    """`count` positive sizes that add up to `total`."""
    cuts = np.sort(rng.choice(total - 1, count - 1, replace=False)) + 1
    return np.diff([0, *cuts, total])


class SpanCorruption:
    """Turns "a b c" into the input "a <extra_id_0> </s>" and the labels "<extra_id_0> b c </s>"."""

    def __init__(self, vocab):
        self.sentinels = vocab.encode([f"<extra_id_{number}>" for number in range(100)])
        self.pad, self.end = vocab.encode(["<pad>", "</s>"])

    def corrupt(self, ids, rng):
        """The numbers of hidden tokens and of spans are fixed, so all lines keep one length."""
        hidden = round(len(ids) * NOISE_RATE)
        spans = round(hidden / MEAN_SPAN)
        sizes = np.column_stack([random_sizes(total, spans, rng) for total in (len(ids) - hidden, hidden)])
        pieces = np.split(ids, np.cumsum(sizes)[:-1])  # They are kept and hidden in turn.
        inputs, labels = [], []
        for kept, span, sentinel in zip(pieces[::2], pieces[1::2], self.sentinels[:spans], strict=True):
            inputs += [*kept, sentinel]
            labels += [sentinel, *span]
        return [*inputs, self.end], [*labels, self.end]

    def __call__(self, batch, rng):
        lines = [self.corrupt(ids, rng) for ids in batch["input_ids"]]
        inputs, labels = map(np.array, zip(*lines, strict=True))
        labels[labels == self.pad] = -100  # An epoch's last sequence ends in padding.
        return {"input_ids": inputs, "attention_mask": (inputs != self.pad).astype(int), "labels": labels}


def main(corpus, name, steps):
    text = textfeed.Text(name)
    loader = textfeed.Loader(
        textfeed.read(corpus).encode(text=text),
        batch_size=4,
        shuffle=True,
        task=textfeed.tasks.CausalLM("text", seq_length=128, ids_only=True),
        transform=SpanCorruption(text.vocab),
        to="torch",
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step, batch in enumerate(itertools.islice(loader, steps)):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.2f} on {batch.loss_tokens} tokens")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Continue T5's pretraining on a corpus.")
    parser.add_argument("corpus", help="a text file, or JSON Lines with the key 'text'")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    main(arguments.corpus, arguments.model, arguments.steps)
