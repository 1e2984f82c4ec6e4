"""Fine-tunes a BERT-like model on multiple choice, with a task of its own.

python examples/multiple_choice.py train.csv dev.csv

The files have SWAG's columns: `startphrase`, then `ending0`, `ending1` and so on, and the right one's number
in `label`.
"""

import argparse

import numpy as np
import torch
import transformers

import textfeed


class MultipleChoice(textfeed.tasks.Task):
    """Gives arrays of shape (rows, choices, length), with each choice behind its context."""

    def __init__(self, context, choices, pad):
        self.context, self.choices, self.pad = context, choices, pad

    def row_lengths(self, lengths):
        return lengths[self.context] + np.max([lengths[name] for name in self.choices], axis=0) - 1

    def collate(self, samples, rng):
        sequences, types = [], []
        for row, context in enumerate(samples[self.context]):
            for name in self.choices:
                choice = samples[name][row][1:]  # Both texts come as "[CLS] ... [SEP]".
                sequences.append(np.concatenate([context, choice]))
                types.append([0] * len(context) + [1] * len(choice))
        shape = (len(samples), len(self.choices), -1)
        return {
            "input_ids": samples.pad(sequences, self.pad).reshape(shape),
            "token_type_ids": samples.pad(types).reshape(shape),
            "attention_mask": samples.mask(sequences).reshape(shape),
            "labels": samples["label"],
        }


def main(train_file, dev_file, name):
    text, train = textfeed.Text(name, max_length=64), textfeed.read(train_file)
    choices = [column for column in train.columns if column.startswith("ending")]
    label = textfeed.Label([str(number) for number in range(len(choices))])
    features = dict.fromkeys(["startphrase", *choices], text) | {"label": label}
    train, dev = train.encode(features), textfeed.read(dev_file).encode(features)
    task = MultipleChoice("startphrase", choices, text.pad_value)

    torch.manual_seed(0)
    model = transformers.AutoModelForMultipleChoice.from_pretrained(name).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for batch in textfeed.Loader(train, 16, shuffle=True, bucket=True, task=task, to="torch"):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    model.eval()
    with torch.no_grad():
        batches = textfeed.Loader(dev, 32, bucket=True, task=task, to="torch")
        right = sum((model(**batch).logits.argmax(1) == batch["labels"]).sum() for batch in batches)
    print(f"accuracy {right / len(dev):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fine-tune on multiple choice, and evaluate.")
    parser.add_argument("train")
    parser.add_argument("dev")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    main(arguments.train, arguments.dev, arguments.model)
