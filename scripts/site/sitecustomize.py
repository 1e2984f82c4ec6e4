"""With this folder on PYTHONPATH, Python collects garbage less often, and not at all on its way out.

The slow tests start many processes that import PyTorch, transformers or TensorFlow. By default each spends a
third of that time in walking the libraries' objects, of which none is garbage.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
