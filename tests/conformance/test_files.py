"""`put_file` and `get_file`, on the kit and on the kernel."""

import hashlib
import os

import pytest

from procfab_worker import Denied, Invalid, is_reference
from procfab_worker.testing import Harness


async def test_what_is_put_is_got(run, tmp_path):
    (path := tmp_path / "résumé 1.bin").write_bytes(content := os.urandom(3 * 2**20 + 1))

    async def on_input(ctx, input):
        references = [await ctx.put_file(path), await ctx.put_file(b""), await ctx.put_file(str(path), "other")]
        await ctx.sleep(60)
        copies = [await ctx.get_file(each) for each in references]
        assert [copy.read_bytes() for copy in copies] == [content, b"", content]
        copies[0].write_text("edited")
        assert (await ctx.get_file(references[0])).read_bytes() == content
        return [references[0], [copy.name for copy in copies]]

    reference, names = await run(on_input)
    facts = {"name": path.name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    assert is_reference(reference) and reference == facts | {"$file": reference["$file"]}
    assert names == [path.name, "file", "other"]


async def test_bad_arguments_are_refused_and_no_name_leads_out_of_the_folder(run, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    async def on_input(ctx, input):
        for name in ("", "..", "a/b", "a\\b", "a\nb", "é" * 128, 7):
            with pytest.raises(Invalid, match="cannot be a file's name"):
                await ctx.put_file(b"x", name)
        for content, error in ((7, Invalid), (tmp_path / "pipe", Invalid), (tmp_path / "absent", FileNotFoundError)):
            with pytest.raises(error):
                await ctx.put_file(content)
        reference = await ctx.put_file(b"x", "é" * 127)
        for given, error in (("x", Invalid), ({"$file": "x"}, Invalid), ({"$file": f"file-{'f' * 32}"}, Denied)):
            with pytest.raises(error):
                await ctx.get_file(given)
        with pytest.raises(Invalid, match="SHA-256"):
            await ctx.get_file(reference | {"sha256": "0" * 64})
        copy = await ctx.get_file(reference | {"name": "../../escaped"})
        return copy.name == copy.parent.name == reference["$file"]

    assert await run(on_input) is True


def test_the_kit_gives_files_and_reads_them():
    script = "async def on_input(ctx, input): return await ctx.put_file((await ctx.get_file(input)).read_bytes() * 2)"
    process = Harness(script, replay=True)
    assert process.read(process.send(process.file(b"ab"))) == b"abab"
