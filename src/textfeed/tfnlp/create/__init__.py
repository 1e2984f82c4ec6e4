"""The offline route: the TFRecord files of TF-NLP's two `create_*_data.py` scripts.

May import what `tfnlp` may import.
"""
