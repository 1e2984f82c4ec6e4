"""The class names that files store for a column of numbers. `reading` finds them for `encoding`."""

# The distinct lists of class names among a column's rows, which may come from several files. None stands for
# rows whose numbers have no names.
Namings = tuple[tuple[str, ...] | None, ...]
