from xml.etree import ElementTree

import numpy

from autodiff.display.tables import Figure, Table, byte_size


def test_text_aligns_words_left_and_numbers_right():
    rows = [["a", numpy.int64(12345), Figure("1 ms")], ["  bb", None, Figure("10.5 ms")], ["c", 0.123456, None]]
    assert str(Table(["name", "n", "time"], rows, "Title", ["note"])).splitlines() == [
        "Title",
        "name       n     time",
        "----  ------  -------",
        "a     12,345     1 ms",
        "  bb          10.5 ms",
        "c     0.1235",
        "note",
    ]
    assert str(Table(["empty"], [])) == "empty\n-----"


def test_every_part_stays_text():
    name = "<script>\"&'\x1b\n"
    table = Table([name], [[name]], name, [name])
    assert list(ElementTree.fromstring(table._repr_html_()).itertext()) == ["<script>\"&'\\x1b\\n"] * 4
    assert "\x1b" not in str(table)


def test_byte_sizes():
    assert [byte_size(n) for n in (0, 1023, 1536, 3 << 20, 1 << 30)] == [
        "0 B",
        "1023 B",
        "1.5 KiB",
        "3.0 MiB",
        "1.0 GiB",
    ]
