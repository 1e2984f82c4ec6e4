"""One of two JAX processes, with two devices each. Prints the rows that it gets."""

import json
import sys

import jax

import textfeed

data, address, rank = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_cpu_collectives_implementation", None)  # Gloo would listen on the host's address.
loader = textfeed.Loader(textfeed.open(data), 4, to="jax")
jax.distributed.initialize(
    address, 2, int(rank), coordinator_bind_address=address, cluster_detection_method="deactivate"
)
batches = [batch.to("cpu:1") for batch in loader]
assert all(batch["text"].devices() == {jax.local_devices()[1]} for batch in batches)
print(json.dumps([row for batch in batches for row in batch.rows.tolist()]))
