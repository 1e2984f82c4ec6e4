"""Fine-tune SmolLM2 with LoRA on instructions, twice: python examples/instruction_tuning.py alpaca.json

The file may have any form that `as_chat` reads. First TRL's SFTTrainer gets the prepared rows, and then
textfeed's Trainer gets a Loader. Each takes a few steps, and both report the same loss at the start.
"""

import sys
import tempfile

import peft
import torch
import transformers
import trl

import textfeed
from textfeed.interop.transformers import Trainer
from textfeed.interop.trl import to_trl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

chats = textfeed.read(sys.argv[1]).as_chat().encode(messages=textfeed.Text(MODEL))
train, dev = chats, chats[:4]
lora = peft.LoraConfig(task_type="CAUSAL_LM", r=8)
settings = {"max_steps": 2, "learning_rate": 1e-3, "bf16": False, "save_strategy": "no", "disable_tqdm": True}


def model():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def run(name, trainer):
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    print(f"{name}: loss {before:.4f} before, {trainer.evaluate()['eval_loss']:.4f} after")


def loader(data):
    return textfeed.Loader(data, 4, task=textfeed.tasks.Chat(overflow="drop"), shuffle=True, to="torch")


with tempfile.TemporaryDirectory() as folder:
    args = trl.SFTConfig(folder, per_device_train_batch_size=4, max_length=2048, **settings)
    datasets = {"train_dataset": to_trl(train), "eval_dataset": to_trl(dev)}
    run("TRL", trl.SFTTrainer(model(), args, peft_config=lora, **datasets))

    args = transformers.TrainingArguments(folder, **settings)
    adapted = peft.get_peft_model(model(), lora)
    run("textfeed", Trainer(adapted, args, train_dataset=loader(train), eval_dataset=loader(dev)))
