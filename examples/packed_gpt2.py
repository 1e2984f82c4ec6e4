"""Train a small GPT-2 on packed documents. If you stop it, the next run resumes from the last checkpoint.

python examples/packed_gpt2.py corpus.txt
torchrun --nproc-per-node 2 examples/packed_gpt2.py corpus.txt
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel

import textfeed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", help="a document on each line, or any file with a column 'text'")
parser.add_argument("--tokenizer", default="openai-community/gpt2")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--checkpoint", type=Path, default="packed_gpt2.pt")
args = parser.parse_args()

corpus = textfeed.read(args.corpus).encode(text=textfeed.Text(args.tokenizer))
task = textfeed.tasks.CausalLM("text", seq_length=128, packing="best_fit")
# The global batch is the same on any number of processes, so a run can resume on another.
loader = textfeed.Loader(corpus, global_batch_size=8, shuffle=True, task=task, to="torch")

torch.manual_seed(0)
device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
config = GPT2Config(vocab_size=len(corpus.features["text"].vocab), n_embd=64, n_layer=2, n_head=2)
model = parallel = GPT2LMHeadModel(config).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
if loader.world_size > 1:
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    parallel = torch.nn.parallel.DistributedDataParallel(model)

parts = {"model": model, "optimizer": optimizer, "loader": loader}
if args.checkpoint.exists():
    for name, state in torch.load(args.checkpoint, map_location=device).items():
        parts[name].load_state_dict(state)


def save() -> None:
    if loader.rank == 0:
        unfinished = args.checkpoint.with_suffix(".part")
        torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
        unfinished.replace(args.checkpoint)


def log(epoch: int, loss: torch.Tensor) -> None:
    if dist.is_initialized():
        dist.all_reduce(loss)
    if loader.rank == 0:
        print(f"epoch {epoch}: loss {loss.item():.3f}")


for epoch in range(loader.epoch, args.epochs):
    for step, batch in enumerate(loader, 1):
        # Dividing by the token count of all ranks makes their losses add up to the global mean.
        loss = parallel(**batch.to(device), num_items_in_batch=batch.loss_tokens).loss
        (loss * loader.world_size).backward()  # The factor undoes DDP's averaging.
        optimizer.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            save()
        if step % 10 == 1:
            log(epoch, loss.detach())
    save()

if dist.is_initialized():
    dist.destroy_process_group()
