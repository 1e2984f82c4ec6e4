"""`textfeed train`: TF-NLP's experiments on transformers' BERT and Accelerate's devices.

May import every package but `cli`.
"""

MODES = ("train", "eval", "train_and_eval", "train_and_post_eval", "continuous_eval")
