from textfeed._base.terminal_tables import table_lines


def test_columns_are_aligned_by_their_width_on_screen():
    # Wide, combining, Thai vowel sign (no width, though its combining class is 0), and emoji.
    rows = [("日本", "1"), ("e\u0301", "22"), ("กิ", "333"), ("🙂", ""), ("abcde", "4")]
    assert table_lines(rows, numeric=True) == [
        "日本     1",
        "e\u0301       22",
        "กิ      333",
        "🙂",
        "abcde    4",
    ]


def test_cells_stay_text():
    rows = [("[red]:smile:[/]", "\x1b[2J"), ("a\nb", "x" * 500)]
    assert table_lines(rows) == [r"[red]:smile:[/]  \x1b[2J", r"a\nb             " + "x" * 500]
