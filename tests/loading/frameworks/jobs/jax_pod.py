"""Stands in for the second of two TPU hosts, whose backend knows of both without `jax.distributed`."""

import json
import sys

import jax
from jax._src import cloud_tpu_init, xla_bridge

import textfeed

data = textfeed.open(sys.argv[1])
seen = {}

loader = textfeed.Loader(data, 4)
seen["elsewhere"] = [len(loader), len(list(loader)), xla_bridge.backends_are_initialized()]

cloud_tpu_init.running_in_cloud_tpu_vm = True
jax.process_index = lambda: jax.devices() and 1
jax.process_count = lambda: jax.devices() and 2
loader = textfeed.Loader(data, 4)
list(textfeed.Loader(data, 4, world_size=1))
seen["before use"] = xla_bridge.backends_are_initialized()
seen["in use"] = [len(loader), loader.rank, next(iter(loader)).rows.tolist()]
print(json.dumps(seen))
