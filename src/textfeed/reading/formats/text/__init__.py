"""What the text formats share. `extents` cuts files into extents of whole records, `parsing` reads extents
into a `blocks.Block` and hands that to the format's reader, and `sniffing` checks how a file begins.

May import `formats.reader`, `formats.registry`, `reading.files`, `reading.tables` and `_base`.
"""
