"""Tokenizers that are published as ranked tokens: tiktoken's files and Mistral's `tekken.json`.

Each is turned into a `tokenizer.json`, so nothing outside this package knows these formats.
"""
