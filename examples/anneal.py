"""Train on two processes, stop, and anneal on one with a new source and a longer sequence.

torchrun --nproc-per-node 2 examples/anneal.py main
python examples/anneal.py anneal
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist

import textfeed
from textfeed.tasks import CausalLM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("phase", choices=["main", "anneal"])
parser.add_argument("--checkpoint", type=Path, default="anneal.pt")
args = parser.parse_args()

STEPS, DATA = 5, Path(__file__).parent / "data"
web = textfeed.read(DATA / "train.jsonl").encode(text=textfeed.Text(end="</s>"))
words = len(web.features["text"].vocab)
model = parallel = torch.nn.Sequential(torch.nn.Embedding(words, 32), torch.nn.Linear(32, words))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

if args.phase == "main":
    loader = textfeed.Loader(web, global_batch_size=4, shuffle=True, task=CausalLM("text", 16), to="torch")
else:
    best = textfeed.read(DATA / "dev.jsonl").encode(**web.features)
    data = textfeed.mix({"web": web, "best": best}, [1, 3], unit="tokens")
    loader = textfeed.Loader(data, global_batch_size=2, shuffle=True, task=CausalLM("text", 32), to="torch")
    saved = torch.load(args.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    print(*loader.continue_from(saved["loader"]), sep="\n")

if loader.world_size > 1:
    dist.init_process_group("gloo")
    parallel = torch.nn.parallel.DistributedDataParallel(model)

for step, batch in zip(range(STEPS), loader, strict=False):
    if args.phase == "anneal":
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / STEPS)
    logits = parallel(batch["input_ids"][:, :-1]).transpose(1, 2)
    loss = torch.nn.functional.cross_entropy(logits, batch["labels"][:, 1:], reduction="sum")
    (loss * loader.world_size / batch.loss_tokens).backward()  # The factor undoes DDP's averaging.
    optimizer.step()
    optimizer.zero_grad()

if loader.rank == 0:
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    torch.save({name: part.state_dict() for name, part in parts.items()}, args.checkpoint)
    for name, used in loader.consumed.items():
        print(f"{name}: {used.tokens} tokens, {used.passes:.2f} passes")
if dist.is_initialized():
    dist.destroy_process_group()
