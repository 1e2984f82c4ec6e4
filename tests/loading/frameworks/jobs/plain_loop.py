"""Three epochs. The run "killed" waits to be killed after a step that is not saved; "resumed" goes on."""

import os
import time

import torch
import torch.distributed as dist
from common import documents, folder, name, report, tiny_gpt2

from textfeed import Loader
from textfeed.tasks import CausalLM

SAVED_STEP = 9

loader = Loader(documents, global_batch_size=4, shuffle=True, task=CausalLM("text", 16), to="torch")
model = parallel = tiny_gpt2()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
if loader.world_size > 1:
    dist.init_process_group("gloo")
    del os.environ["RANK"], os.environ["WORLD_SIZE"]  # The group alone must do.
    parallel = torch.nn.parallel.DistributedDataParallel(model)

parts, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0
if name == "resumed":
    for part, state in torch.load(folder / "checkpoint.pt").items():
        parts[part].load_state_dict(state)
    step = SAVED_STEP

while loader.epoch < 3:
    for batch in loader:
        loss = parallel(**batch, num_items_in_batch=batch.loss_tokens).loss
        (loss * loader.world_size).backward()
        optimizer.step()
        optimizer.zero_grad()
        step, loss = step + 1, loss.detach()
        if dist.is_initialized():
            dist.all_reduce(loss)
        report(step=step, loss=loss.item(), pid=os.getpid(), rank=loader.rank)
        if name == "killed" and step == SAVED_STEP and loader.rank == 0:
            torch.save({part: each.state_dict() for part, each in parts.items()}, folder / "checkpoint.pt")
        if name == "killed" and step == SAVED_STEP + 2:
            time.sleep(600)

if dist.is_initialized():
    dist.destroy_process_group()
