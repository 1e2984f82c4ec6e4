"""An epoch that is saved after its third step, then the rest of it again from that state."""

import torch
from accelerate import Accelerator
from common import documents, folder, report, tiny_gpt2

from textfeed import Loader, UsageError
from textfeed.tasks import CausalLM

accelerator, model = Accelerator(cpu=True), tiny_gpt2()
loader = Loader(documents, 2, shuffle=True, task=CausalLM("text", 16, packing=None), to="torch")
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
accelerator.register_for_checkpointing(loader)


def train(save_after=None):
    losses, rows = [], []
    for batch in loader:
        loss = model(**batch.to(accelerator.device), num_items_in_batch=batch.loss_tokens).loss
        accelerator.backward(loss * accelerator.num_processes)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        rows.append(batch.rows[batch.real].tolist())
        if len(losses) == save_after:
            accelerator.save_state(folder / "accelerate")
    report(losses=losses, rows=rows)


train(save_after=3)
accelerator.wait_for_everyone()
accelerator.load_state(folder / "accelerate")
train()
try:
    accelerator.prepare(torch.utils.data.DataLoader(loader, batch_size=None))
except UsageError as error:
    report(refused=str(error))
accelerator.end_training()
