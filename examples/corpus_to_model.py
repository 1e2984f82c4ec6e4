"""From a raw corpus to a small language model: clean, train a tokenizer, mix, pack and train.

python examples/corpus_to_model.py 'web/*.jsonl.gz' books.csv.zst benchmark.jsonl
"""

import sys

import pyarrow.compute as pc
import torch
from transformers import GPT2Config, GPT2LMHeadModel

import textfeed

web, books, benchmark = map(textfeed.read, sys.argv[1:])
sources = {}
for name, raw in {"web": web, "books": books}.items():
    long_enough = raw.filter(pc.utf8_length(pc.field("text")) >= 40)
    sources[name] = long_enough.dedup("text", near=True).decontaminate("text", against=benchmark)
    print(f"{name}: kept {len(sources[name]):,} of {len(raw):,} rows")

text = textfeed.train_tokenizer(textfeed.concat(sources.values()), vocab_size=2000, path="tokenizer")
encoded = {name: rows.encode(text=text) for name, rows in sources.items()}
mixed = textfeed.mix(encoded, weights={"web": 3, "books": 1}, unit="tokens")
task = textfeed.tasks.CausalLM("text", seq_length=128, packing="best_fit")
loader = textfeed.Loader(mixed, batch_size=8, shuffle=True, task=task, to="torch")

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=text.vocab_size, n_embd=64, n_layer=2, n_head=2))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
for step, batch in enumerate(loader):
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
