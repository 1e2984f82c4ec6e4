from pathlib import Path

from textfeed._base.files import place_of


def test_a_file_url_names_a_local_path_also_with_a_drive():
    assert place_of("file:///data/a.txt") == Path("/data/a.txt")
    assert place_of("file:///C:/data/a.txt") == place_of("file://C:/data/a.txt") == Path("C:/data/a.txt")
