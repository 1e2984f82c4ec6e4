"""TF-NLP's data layer on the core: `DataConfig`, `InputReader`, the loaders and the record scripts."""
