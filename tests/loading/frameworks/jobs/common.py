"""What the training scripts share. Their arguments are the saved dataset, a folder and the run's name."""

import json
import os
import sys
from pathlib import Path

import torch
import transformers

import textfeed

documents, folder, name = textfeed.open(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
report_path = folder / f"{name}-{os.environ.get('RANK', 0)}"


def report(**values):
    with report_path.open("a") as file:
        file.write(json.dumps(values) + "\n")


def tiny_gpt2(kind=transformers.GPT2LMHeadModel, **options):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=32, n_embd=16, n_layer=1, n_head=2, n_positions=32, initializer_range=0.3,
        attn_pdrop=0, embd_pdrop=0, resid_pdrop=0, bos_token_id=0, eos_token_id=0, **options,
    )  # fmt: skip
    return kind(config)
