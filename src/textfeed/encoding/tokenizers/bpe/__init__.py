"""The fast route for BPE tokenizers: our kernels split the text, and a library merges each distinct piece."""
