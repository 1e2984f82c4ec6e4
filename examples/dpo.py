"""Tunes a chat model with DPO.

python examples/dpo.py preferences.jsonl

The file may have any form of preference rows that `as_chat` takes.
"""

import argparse
import copy
import itertools

import torch
import transformers

import textfeed


def margins(model, batch):
    """For each pair, how much likelier the model finds the chosen completion than the rejected one."""
    ids = batch["input_ids"]
    logits = model(ids, attention_mask=batch["attention_mask"]).logits
    losses = torch.nn.functional.cross_entropy(logits[:, :-1].transpose(1, 2), ids[:, 1:], reduction="none")
    chosen, rejected = (losses * batch["completion_mask"][:, 1:]).sum(1).chunk(2)
    return rejected - chosen


def dpo_loss(model, reference, batch, beta=0.1):
    with torch.no_grad():
        before = margins(reference, batch)
    return -torch.nn.functional.logsigmoid(beta * (margins(model, batch) - before)).mean()


def main(file, name, seq_length, steps):
    text = textfeed.Text(name)
    train = textfeed.read(file).as_chat().encode(chosen=text, rejected=text)
    task = textfeed.tasks.Preference(seq_length=seq_length, overflow="drop")
    loader = textfeed.Loader(train, 2, shuffle=True, bucket=True, task=task, to="torch")

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    reference, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), lr=1e-3)
    for batch in itertools.islice(loader, steps):
        loss = dpo_loss(model, reference, batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Tune a chat model with DPO.")
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--seq-length", type=int, default=512)
    parser.add_argument("--steps", type=int, help="by default, one epoch")
    arguments = parser.parse_args()
    main(arguments.file, arguments.model, arguments.seq_length, arguments.steps)
