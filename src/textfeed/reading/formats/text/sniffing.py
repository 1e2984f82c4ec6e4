"""What the first bytes of a text file tell about its encoding and its line ends."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from textfeed.reading.faults import Fault
from textfeed.reading.formats.registry import formats_taking
from textfeed.reading.formats.text.blocks import block_of, check_utf8
from textfeed.reading.options import Options

_STRAY_LINES = 2
_UTF16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)
_FIRST_LINE_ENDS_IN_CR = re.compile(rb'(?:[^"\r\n]|"[^"]*+")*+\r++[^\n]')


def check_head(head: bytes, options: Options) -> None:
    """Refuse the starts of files that would be misread, or fail with a misleading error."""
    if options.encoding is None and (head.startswith(_UTF16_MARKS) or head[:4].count(0) >= 2):
        raise Fault(0, "this is not UTF-8; pass the file's encoding=, which seems to be 'utf-16'")
    if options.unit != "file" and has_cr_lines(head, options):
        raise Fault(0, r"lines seem to end with CR alone; pass newline='\r' if so, and newline='\n' if not")
    if options.unit != "file" and options.skip_bad_rows:
        _check_encoding(head, options)


def _check_encoding(head: bytes, options: Options) -> None:
    """With the wrong encoding, `skip_bad_rows` would quietly drop every line that is not ASCII."""
    lines = [line for line in head.split(b"\n")[:-1] if not line.isascii()]
    spoiled = sum(line.decode(errors="ignore").encode() != line for line in lines)
    if spoiled > max(_STRAY_LINES, len(lines) - spoiled):
        try:
            check_utf8(block_of(head), options.encoding)
        except Fault as fault:
            raise Fault(fault.offset, f"{fault.cause}. Too many lines are like this to be skipped") from None


def is_delimited(options: Options) -> bool:
    return options.format in formats_taking("quoting")


def has_cr_lines(head: bytes, options: Options) -> bool:
    if options.newline is not None or b"\r" not in head:
        return False
    # A header has no CR in it, so its line end decides. Later cells may hold line feeds.
    if is_delimited(options) and options.names is None:
        return _FIRST_LINE_ENDS_IN_CR.match(head) is not None
    return b"\n" not in head and b"\r" in head.rstrip()
