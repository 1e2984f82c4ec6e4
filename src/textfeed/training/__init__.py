"""`textfeed train`: TF-NLP's experiments, with the models of transformers and the devices of Accelerate."""
