"""What the text formats share. `pieces` cuts files into pieces of whole records, `parsing` reads pieces
into a `blocks.Block` and hands that to the format's reader, and `sniffing` checks how a file begins.

May import `formats.reader`, `formats.registry`, `reading.files`, `reading.tables` and `_base`.
"""
