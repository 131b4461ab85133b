"""What a command's input and answer become."""

import os

import pytest

from procfab_worker.runners import command_files
from procfab_worker.testing import Harness, RequestFailed
from tests.worker.peer import module


@pytest.fixture
def outputs(tmp_path):
    (outputs := tmp_path / "outputs").mkdir()
    (tmp_path / "token").write_text("the pod's token")
    return outputs


def answering(outputs):
    async def on_input(ctx, answer):
        return await command_files.with_references(ctx, answer, outputs)

    return Harness(module(on_input))


def test_the_references_that_it_may_read_gain_a_path_which_its_answer_loses(outputs):
    async def on_input(ctx, input):
        given = await command_files.with_paths(ctx, input)
        with open(given["deep"][0]["path"]) as file:  # noqa: PTH123
            assert file.read() == "hello" and not any("path" in each for each in given["others"])
        return await command_files.with_references(ctx, given, outputs)

    process = Harness(module(on_input))
    input = {"deep": [process.file(b"hello", "a.txt")], "others": [{"$file": "a.txt"}, {"$file": f"file-{'f' * 32}"}]}
    assert process.send(input) == input


def test_a_name_becomes_a_reference(outputs):
    (outputs / "dist").mkdir()
    (outputs / "dist/app.tgz").write_bytes(b"archive")
    process = answering(outputs)
    first, again, whole = process.send([{"$file": "dist/app.tgz"}] * 2 + [{"$file": str(outputs / "dist/app.tgz")}])
    assert first == again and (first["name"], process.read(first), process.read(whole)) == (
        "app.tgz",
        *[b"archive"] * 2,
    )


@pytest.mark.parametrize("name", ["../token", "/etc/passwd", "link", "up/token", "pipe", "absent", ".", "a\0b"])
def test_nothing_but_a_plain_file_within_the_folder_is_stored(outputs, name):
    (outputs / "link").symlink_to("../token")
    (outputs / "up").symlink_to("..")
    os.mkfifo(outputs / "pipe")
    with pytest.raises(RequestFailed, match="the answer names the file"):
        answering(outputs).send({"$file": name})


def test_the_folder_itself_cannot_be_a_link(outputs, tmp_path):
    outputs.rmdir()
    outputs.symlink_to(tmp_path)
    with pytest.raises(RequestFailed, match="only a link"):
        answering(outputs).send({"$file": "token"})
