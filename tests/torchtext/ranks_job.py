"""One of two ranks. It saves what a `DataLoader` gives it in two epochs, for several pipelines."""

import json
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from textfeed.torchtext.datasets import SST2

root, folder, rank = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
torch.distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
torch.manual_seed(rank)  # The ranks must shuffle alike even so.
loaders = [
    DataLoader(SST2(root, "dev"), 50, shuffle=True, collate_fn=list),
    DataLoader(SST2(root, "dev").map(tuple), 50, shuffle=True, collate_fn=list, num_workers=2),
    DataLoader(SST2(root, "dev").shuffle().sharding_filter(), 50, collate_fn=list),
]
seen = [[[text for batch in loader for text, _ in batch] for _ in range(2)] for loader in loaders]
(folder / f"{rank}.json").write_text(json.dumps(seen))
torch.distributed.destroy_process_group()
