import json

import pytest

from procfab_worker import logs
from procfab_worker.masking import Mask
from tests.worker.peer import Peer

SECRET = "s3cr3t-s3cr3t!"


@pytest.fixture
def mask(monkeypatch):
    monkeypatch.setenv("PAGER_TOKEN", SECRET)
    mask = Mask()
    mask.learn(["PAGER_TOKEN", "NOT_SET"], [])
    return mask


@pytest.mark.parametrize("size", [1, 3, 8, 100])
def test_a_secret_is_masked_however_the_writes_split_it(mask, size, tmp_path):
    text = f"s3 {SECRET}{SECRET} s3cr3t-é\n"
    with (tmp_path / "log").open("wb") as file:
        stream = logs.masked(file.fileno(), mask, logs.write)
        for start in range(0, len(text), size):
            stream.write(text[start : start + size])
        assert (tmp_path / "log").read_text() == "s3 ****** s3cr3t-é\n"


def test_the_tail_is_the_last_4_kib():
    tail = logs.Tail()
    for text in ("é" * 5000, " end\n"):
        tail.add(text.encode())
    assert tail.text() == "é" * 2045 + " end\n"


def test_a_file_is_masked_whole_escaped_by_line_and_after_rotation(tmp_path):
    key, file, mask = "{\nfirst-long-line\nsecond-long-line\n}", tmp_path / "key", Mask()
    for content in (key + "\n", "rotated"):
        file.write_text(content)
        mask.learn([], [str(file), str(tmp_path / "missing")])
    assert mask.text(f"{key} {key!r} {{second-long-line}} rotated") == "*** '***' {***} ***"


async def test_no_secret_reaches_the_kernel_as_text(monkeypatch):
    monkeypatch.setenv("PAGER_TOKEN", SECRET)

    def page():
        error = ConnectionError(f"bad token {SECRET}")
        error.headers = {"Authorization": SECRET}
        raise error

    async def on_input(ctx, input):
        ctx.progress("x" * 492 + SECRET)
        await ctx.step("page", page)

    peer = Peer(on_input, hello={"secrets": {"env": ["PAGER_TOKEN"], "files": []}})
    assert (await peer.run())["message"] == "ConnectionError: bad token ***"
    assert "s3cr3t" not in json.dumps(peer.calls)
