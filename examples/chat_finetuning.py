"""Fine-tune on conversations: python examples/chat_finetuning.py chats.jsonl

Each line is {"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}.
The model is tiny, so that this runs anywhere; `AutoModelForCausalLM.from_pretrained(MODEL)` is the real one.
"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import textfeed

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

chats = textfeed.read(sys.argv[1]).encode(messages=textfeed.Text(MODEL))
text, first = chats.features["messages"], chats[0]
print("The first row teaches:", repr(text.decode(first["messages"][first["messages_assistant_mask"] == 1])))

task = textfeed.tasks.Chat("messages", seq_length=2048)
loader = textfeed.Loader(chats, task=task, batch_size=8, shuffle=True, bucket=True, to="torch")

torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=text.vocab_size, **sizes))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

for step, batch in enumerate(loader):
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.3f} over {batch.loss_tokens} tokens")
