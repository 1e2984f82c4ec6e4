"""Trains a sentence-transformers model on SNLI, with in-batch and hard negatives.

python examples/snli_embeddings.py snli_1.0_train.jsonl --output my-model
"""

import argparse
import collections

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

import textfeed

COLUMNS = ["anchor", "positive", "negative"]


def triplets(file):
    """Each premise with a sentence that follows from it and one that contradicts it."""
    by_premise = collections.defaultdict(dict)
    for row in textfeed.read(file, columns=["sentence1", "sentence2", "gold_label"]):
        by_premise[row["sentence1"]][row["gold_label"]] = row["sentence2"]
    return [
        {"anchor": premise, "positive": found["entailment"], "negative": found["contradiction"]}
        for premise, found in by_premise.items()
        if found.keys() >= {"entailment", "contradiction"}
    ]


def train(rows, name, batch_size):
    data = textfeed.read(rows).encode(dict.fromkeys(COLUMNS, textfeed.Text(name)))
    task = textfeed.tasks.Pairs(*COLUMNS, seq_length=128)

    torch.manual_seed(0)
    model = SentenceTransformer(name, device="cpu").train()
    loss_of, optimizer = MultipleNegativesRankingLoss(model), torch.optim.AdamW(model.parameters(), lr=5e-5)
    for batch in textfeed.Loader(data, batch_size, shuffle=True, bucket=True, task=task, to="torch"):
        features = [
            {key: batch[f"{name}_{key}"] for key in ("input_ids", "attention_mask")} for name in COLUMNS
        ]
        loss_of(features, None).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train an embedding model on SNLI.")
    parser.add_argument("file")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--output", default="snli-model")
    arguments = parser.parse_args()
    train(triplets(arguments.file), arguments.model, arguments.batch_size).save(arguments.output)
