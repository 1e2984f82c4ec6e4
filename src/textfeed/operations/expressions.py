"""`filter` by an Arrow expression, which makes no Python object for any row."""

from __future__ import annotations

import contextlib
import pickle
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textfeed._base.identity.digests import digest_bytes
from textfeed._base.json_values import is_json
from textfeed._base.ragged import one_array, to_numpy
from textfeed.encoding import Feature
from textfeed.errors import DataError, RowError, UsageError, show, show_all
from textfeed.reading.tables.buffers import struct_array
from textfeed.reading.tables.mixed import is_mixed, with_one_type
from textfeed.storage.build.choosing import Choosing
from textfeed.storage.build.jobs import Step

# A chunk in which a column is all null does not know its type. Any type that the expression takes will do.
_STAND_INS = (pa.string(), pa.float64(), pa.list_(pa.string()), pa.bool_())


class FilterByExpression(Choosing):
    def __init__(self, features: Mapping[str, Feature], expression: object) -> None:
        if not isinstance(expression, pc.Expression):
            raise UsageError(
                'filter takes a function of a row, or an expression like pyarrow.compute.field("n") > 3, '
                f"not {show(expression)}. To apply a mask, write dataset[mask]"
            )
        super().__init__(features)
        self._expression = expression

    def recipe(self) -> dict[str, Any]:
        # Its text would not do, since that abbreviates long lists of values.
        digest = digest_bytes(pickle.dumps(self._expression))
        return super().recipe() | {"expression": digest, "library pyarrow": pa.__version__}

    @property
    def obstacle(self) -> str | None:
        """Only a registered function's name is in the expression, so a change to its code would go unseen."""
        called = set(re.findall(r"([\w.-]+)\(", str(self._expression))).intersection(pc.list_functions())
        unknown = (name for name in sorted(called) if name == "random" or not _is_built_in(name))
        return next((f"the results of its function {name} may change" for name in unknown), None)

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        return contextlib.nullcontext(self._step)

    def _step(self, table: pa.Table) -> pa.Table:
        if not len(table):
            return self.chosen(table, np.zeros(0, np.int64))
        mask = self._evaluated(table)
        if mask.type not in (pa.bool_(), pa.null()):
            raise UsageError(
                f"filter's expression must be true or false, and {self._expression} is {mask.type}"
            )
        return self.chosen(
            table, to_numpy(pc.indices_nonzero(one_array(mask.cast(pa.bool_())))).astype(np.int64)
        )

    def _evaluated(self, table: pa.Table) -> pa.ChunkedArray:
        from pyarrow import acero

        errors, table = [], pa.table(list(map(_comparable, table.columns)), table.column_names)
        for kind in (pa.null(), *(_STAND_INS if pa.null() in table.schema.types else ())):
            columns = [
                pa.nulls(len(table), kind) if each.type == pa.null() else each for each in table.columns
            ]
            steps = [
                acero.Declaration(
                    "table_source", acero.TableSourceNodeOptions(pa.table(columns, table.column_names))
                ),
                acero.Declaration("project", acero.ProjectNodeOptions([self._expression])),
            ]
            try:
                return acero.Declaration.from_sequence(steps).to_table(use_threads=False).column(0)
            except pa.ArrowException as error:
                errors.append(str(error).splitlines()[0])
        if not errors[0].startswith("No match for FieldRef"):
            advice = '. Cells of CSV are text; for numbers, write field("n").cast("float64")'
            advice = advice if "input types (string" in errors[0] else ""
            raise DataError(f"filter cannot compute {self._expression}: {errors[0]}{advice}")
        advice = '. To reach into objects, read them as columns: read(..., columns={"b": "a.b"})'
        raise UsageError(
            f"{self._expression} names a column that is not among {show_all(table.column_names)}"
            + (advice if any(map(is_json, table.schema.types)) else "")
        )


def _comparable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """An expression must not see the JSON text of mixed values. It may only ask whether they are null."""
    if not is_mixed(column):
        return column
    try:
        return with_one_type(one_array(column))
    except RowError:
        is_valid = column.is_valid().to_numpy()
        return struct_array({"values of mixed types": pa.nulls(len(column))}, len(column), is_valid)


def _is_built_in(name: str) -> bool:
    """pyarrow makes a Python function for each of Arrow's when it is imported, and none for a user's."""
    return hasattr(pc, name) or hasattr(pc, f"{name}_")
