"""Writes the TFRecord files of TF-NLP's `create_pretraining_data.py` and `create_finetuning_data.py`.

`pretraining` and `on_cluster` serve the first command. `finetuning` serves the second, with a module for each
family of tasks. `outputs` is shared.

May import what `tfnlp` may import.
"""
