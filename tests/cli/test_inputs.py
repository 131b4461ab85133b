import io
import json
import socket

import pytest

from procfab.cli import inputs, terminal
from procfab.cli.errors import Error
from procfab.model.values import MAX_VALUE_BYTES

BOMB = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.fixture
def read(tmp_path):
    def read(name, content, encoding="utf-8", as_text=False):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return json.loads(inputs.body(None, str(tmp_path / name), as_text=as_text))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(("name", "content"), [("a.json", '{\r\n\t"é": 1}\r\n'), ("a.YML", "---\r\né: 1\r\n---\r\n")])
def test_files_are_read_as_editors_save_them(read, name, content, encoding):
    assert read(name, content, encoding) == {"é": 1}


def test_yaml_means_what_it_looks_like(read):
    found = read("a.yaml", "b: &b {on: no, at: 12:30}\nc: {<<: *b, at: 2026-01-02}\n7: [1e3, '010', !!str 1, ~, True]")

    assert found == {
        "b": {"on": "no", "at": "12:30"},
        "c": {"on": "no", "at": "2026-01-02"},
        "7": [1000.0, "010", "1", None, True],
    }


def test_prose_keeps_its_lines(read):
    assert read("notes.txt", "one\ntwo\n") == "one\ntwo"
    assert read("notes.txt", "note: 1\n", as_text=True) == "note: 1\n"


@pytest.mark.parametrize("name", ["a.txt", "a.MD", "a.log"])
@pytest.mark.parametrize(
    "prose",
    [
        "Fault: login hangs since change #7 went out",
        "Summary: login hangs",
        "error: the disk is full",
        "fixes: #7\nsee: #8",
        "# Touch nothing\n- read the events\n- report",
        "- milk\n- eggs",
        "Look at the queue.\nIt reports: timed out",
        "---\ntitle: Notes\n---\nThe rest.",
        "[WARN] slow\r\n[WARN] slower",
        "# Only a heading",
        "*Urgent* & more",
    ],
)
def test_prose_in_a_file_arrives_whole(read, name, prose):
    assert read(name, prose + "\n") == prose


@pytest.mark.parametrize(
    ("name", "content", "value", "warning"),
    [
        ("a.txt", '{"pods": [1]}', {"pods": [1]}, ""),
        ("a.txt", "app: web\nwhy: it is down", {"app": "web", "why": "it is down"}, "it is read as YAML"),
        ("a.txt", "# which\napp: web # prod", {"app": "web"}, 'it is read as YAML, which leaves out "# which"'),
        ("a.txt", "- web\n- db", "- web\n- db", "it is sent as text"),
        ("a.txt", "App: web\n2: db", "App: web\n2: db", "it is sent as text"),
        ("a.txt", "why: it is down", "why: it is down", "it is sent as text"),
        ("a.txt", "It is down.", "It is down.", ""),
        ("a", "- web\n- db", ["web", "db"], ""),
        ("a.yaml", "# which\napp: web # prod", {"app": "web"}, ""),
        (
            "a",
            "app: 'wéb #1'\nurl: &u a#b\nto: *u\nrun: |\n  # x",
            {"app": "wéb #1", "url": "a#b", "to": "a#b", "run": "# x"},
            "",
        ),
        ("a.conf", "# which\napp: web", {"app": "web"}, 'a.conf:1: it is read as YAML, which leaves out "# which"'),
    ],
)
def test_json_and_yaml_are_read_under_any_name(read, capsys, name, content, value, warning):
    assert read(name, content) == value
    said = capsys.readouterr().err
    assert warning in said if warning else not said


@pytest.mark.parametrize(
    ("text", "line", "omitted"),
    [
        ("Fault: login hangs since change #7 went out", 1, "#7 went out"),
        ("# Touch nothing\n- report\n", 1, "# Touch nothing"),
        ("- blåbær 😀😀😀😀\r\n- item #2\r\n", 2, "#2"),
        ("Use: &nbsp here", 1, "&nbsp here"),
        ("3 # of them", 1, "# of them"),
    ],
)
def test_piped_text_that_yaml_shortens_gets_a_warning(monkeypatch, capsys, text, line, omitted):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    inputs.body(None, "-", as_text=False)
    said = capsys.readouterr().err
    assert f'stdin:{line}: it is read as YAML, which leaves out "{omitted}"' in said
    assert "--text" in said


@pytest.mark.parametrize("name", ["a", "a.yaml"])
@pytest.mark.parametrize("content", ["Look.\nIt reports: timed out", "# Only a heading", "[WARN] slow", "a\n---\nb"])
def test_what_cannot_be_read_names_the_option_for_text(read, name, content):
    with pytest.raises(Error, match="add --text"):
        read(name, content)


@pytest.mark.parametrize(("argument", "value"), [("42", 42), ('"42"', "42"), ("note: hi", "note: hi"), ("[1]", [1])])
def test_an_argument_is_json_or_else_text(argument, value):
    assert inputs.from_argument(argument) == value


def test_an_input_may_be_piped_through_a_socket(monkeypatch):
    writer, reader = socket.socketpair()
    with writer:
        writer.sendall(b'{"a": 1}')
    with reader, reader.makefile() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert inputs.body(None, None, as_text=False) == b'{"a":1}'


def test_an_argument_that_is_broken_json_is_not_sent_as_text():
    with pytest.raises(Error, match="starts like JSON"):
        inputs.from_argument("{name: web}")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", '{"a": 1,\n}', "remove the comma"),
        ("a.json", '{"a": 1,\n"a": 2}', 'a.json:2: the key "a" is given twice'),
        ("a.json", "[\nNaN]", "a.json:2: JSON has no NaN"),
        ("a.json", "```json\n{}\n```", "Markdown fence"),
        ("a", '{"a" 1}', "not JSON"),
        ("a.txt", '{"a" 1}', "not JSON"),
        ("a.yaml", "a: 1\n---\nb: 2", "a.yaml:3: a second document"),
        ("a.yaml", "a: 1\nzip: 01234", "a.yaml:2: 01234 could be text"),
        ("a.yaml", "a:\n\tb: 1", "spaces, not tabs"),
        ("a.yaml", "a:\xa01\nb: 2", "no-break space"),
        ("a.yaml", "a: !Ref b", "!Ref"),
        ("a.yaml", "&a [*a]", "aliases"),
        ("a.yaml", " \n", "empty"),
        pytest.param("a.yaml", "[" * 100_000, "nest", id="deep"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, name, content, words):
    with pytest.raises(Error, match=words):
        read(name, content)


def test_aliases_cannot_multiply_a_file_without_end(read, monkeypatch):
    monkeypatch.setattr("procfab.cli.documents._MAX_VALUES", 1000)

    with pytest.raises(Error, match="more than 1,000 values"):
        read("a.yaml", BOMB)


def test_an_input_is_refused_just_where_the_operator_would_refuse_it():
    assert len(inputs.encoded("x" * (MAX_VALUE_BYTES - 2))) == MAX_VALUE_BYTES
    with pytest.raises(Error, match="the limit is 8,388,608"):
        inputs.encoded("x" * (MAX_VALUE_BYTES - 1))


def test_another_encoding_is_not_guessed_at(read):
    with pytest.raises(Error, match=":2: this is not UTF-8"):
        read("a.yaml", "a: 1\nb: blå", "cp1252")


def test_what_is_printed_holds_no_control_character_and_json_stays_exact():
    text = "".join(map(chr, range(0x100))) + "\u202e\u2066\U000e0041"

    for shown in (terminal.safe(text), terminal.as_json(text), terminal.table(["A"], [[text]])):
        assert all(character.isprintable() or character in "\n\t\xa0\xad" for character in shown)
    assert json.loads(terminal.as_json(text)) == text
    assert terminal.table(["A"], [[text]]).count("\n") == 1
