"""Has a chat model answer GSM8K's questions in batches, and scores the answers.

python examples/gsm8k_generation.py test.jsonl --rows 100
"""

import argparse
import re

import torch
import transformers

import textfeed


def last_number(text):
    return re.findall(r"\d+(?:\.\d+)?", text.replace(",", ""))[-1:]


def main(file, name, rows, new_tokens):
    """Returns what the model wrote, in the order of the file."""
    text = textfeed.Text(name, add_generation_prompt=True)
    test = textfeed.read(file)[:rows].encode(question=text)
    task = textfeed.tasks.Prompts("question", answer="answer")
    loader = textfeed.Loader(test, 16, bucket=True, task=task, to="torch")

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    outputs, right = [], 0
    for batch in loader:
        ids = model.generate(**batch, max_new_tokens=new_tokens, do_sample=False)
        written = tokenizer.batch_decode(ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
        right += sum(last_number(a) == last_number(b) for a, b in zip(written, batch.answers, strict=True))
        outputs += written
    print(f"{right} of {len(test)} right")
    return loader.restore_order(outputs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer GSM8K's questions, and score the answers.")
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, help="by default, all")
    parser.add_argument("--new-tokens", type=int, default=256)
    arguments = parser.parse_args()
    main(arguments.file, arguments.model, arguments.rows, arguments.new_tokens)
