"""CSV and TSV.

`scanning` finds the separators outside quotes, and `cells` turns them into offsets and Arrow arrays.
`header`, `titles` and `quoting` detect how a file is written, and `reader` puts them together.

Arrow's CSV parser is not used: it accepts text after a closing quote, and does not give each row's line.

May import `formats.text`, `reading.files`, `reading.tables` and `_base`.
"""
