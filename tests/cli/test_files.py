"""What `--download` writes, whatever a worker has put in its answer."""

import hashlib
from types import SimpleNamespace

import pytest

from procfab.cli import files
from procfab.cli.errors import Error

API = SimpleNamespace(download=lambda path: [path[-1].encode()])


def reference(digit, name):
    return {"$file": f"file-{digit * 32}", "name": name, "sha256": hashlib.sha256(digit.encode()).hexdigest()}


def found(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if not path.is_dir()}


def test_no_name_leads_out_of_the_folder_or_over_another(tmp_path):
    names = ["../a.txt", "/etc/A.txt", "..\\a.txt", "..", "\x1b[2J"]
    answer = {"all": [reference(str(number), name) for number, name in enumerate(names)], "$file": "plain"}
    for _ in range(2):
        files.download(API, "run", answer, tmp_path / "out")

    expected = ["a.txt", "A-2.txt", "a-3.txt", f"file-{'3' * 32}", f"file-{'4' * 32}"]
    assert found(tmp_path) == {f"out/{name}": str(number) for number, name in enumerate(expected)}


@pytest.mark.parametrize("target", ["precious", "absent"])
def test_it_follows_no_link_and_overwrites_nothing(tmp_path, target):
    (tmp_path / "precious").write_text("mine")
    (tmp_path / "link").symlink_to(target)
    for name in ("link", "precious"):
        with pytest.raises(Error, match="exists, with other content"):
            files.download(API, "run", reference("1", name), tmp_path)
    assert (tmp_path / "precious").read_text() == "mine" and not (tmp_path / "absent").exists()


def test_a_wrong_checksum_is_an_error_and_leaves_nothing(tmp_path):
    with pytest.raises(Error, match="checksum"):
        files.download(API, "run", reference("1", "a") | {"sha256": "0" * 64}, tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("body", "attach", "words"),
    [
        (b'"text"', "a=x", "must then be an object"),
        (b"", "report.pdf", "KEY=PATH"),
        (b'{"a":1}', "a=x", 'has "a" already'),
        (b"", "a=.", "put it in an archive"),
        (b"", "a=absent", "absent is not a file"),
    ],
)
def test_a_bad_attachment_is_refused_before_any_upload(body, attach, words):
    with pytest.raises(Error, match=words):
        files.attached(None, body, [attach], "key")
