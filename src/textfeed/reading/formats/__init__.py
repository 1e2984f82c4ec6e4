"""The file formats. Each is one module or package here, and one line in `registry`.

A format's reader subclasses `table_reader.TableReader` if it gets its rows as Arrow batches, which is the
simplest way, or `text.parsing.TextReader` if its files are text that threads can parse in extents.

May import the rest of `reading`, apart from the sources and `opening`, and `_base`.
"""
