"""`textfeed train`: TF-NLP's experiments on transformers' BERT and Accelerate's devices.

`experiments` and `optimization_config` define the settings, and `overrides` parses them. `run` has the loop.
`learner` takes a step, with a loss from `objectives` and a model from `models`. `model_dir` holds the output.

May import every package but `cli`.
"""

MODES = ("train", "eval", "train_and_eval", "train_and_post_eval", "continuous_eval")
