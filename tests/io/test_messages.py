"""The collector of notes."""

import pytest

from jaxtree._io.messages import Note, collect_notes, note, warn


def test_notes_go_to_the_innermost_collector_in_order(capsys):
    outer, inner = [], []
    with collect_notes(outer.append):
        note("a")
        with collect_notes(inner.append):
            note("b")
        warn("c")
    assert (outer, inner) == ([Note("a"), Note("c", is_warning=True)], [Note("b")])
    assert capsys.readouterr() == ("", "")


def test_a_note_without_a_collector_is_a_python_warning():
    with pytest.warns(UserWarning, match="dropped 3 rows"):
        note("dropped 3 rows")
