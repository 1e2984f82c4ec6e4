import pyarrow.compute as pc

import textfeed
from textfeed import catalog


def test_a_named_dataset_keeps_its_class_names_through_the_everyday_operations(cola):
    catalog.register(cola)
    splits = textfeed.load("glue/cola")
    rows = textfeed.concat([splits["train"], splits["validation"]]).rename({"label": "y"}).drop("idx")
    rows = rows.filter(pc.field("y") >= 0).shuffle().sort("y").map_batches(lambda batch: batch.slice(1))
    assert len(rows) == 102 and rows["y"] == sorted(rows["y"])
    assert rows.encode(y=textfeed.Label()).features["y"].names == ["unacceptable", "acceptable"]
