"""Files, from the CLI and the console to Python and a command, and back."""

import gzip
import os

import pytest
from playwright.sync_api import expect

from e2e.harness import Database, Namespace, Process, bucket, kubectl
from e2e.harness.browser import console
from e2e.harness.callers import Application, Cli
from e2e.harness.database import on_store
from e2e.harness.release import NAMESPACE
from e2e.harness.replicas import leader_first
from e2e.harness.store import MAINTENANCE, SERVICE, back_up, in_operator, restore

PACK = """
import gzip, json, os, shutil
with open(json.load(open(os.environ["PROCFAB_INPUT"]))["input"]["path"], "rb") as given:
    with gzip.open(os.environ["PROCFAB_OUTPUTS"] + "/data.gz", "wb", 1) as packed:
        shutil.copyfileobj(given, packed)
json.dump({"$file": "data.gz"}, open(os.environ["PROCFAB_RESULT"], "w"))
"""
PARENT = """
    async def on_input(ctx, input):
        packed = await (await ctx.spawn("pack", input["data"])).result()
        size = (await ctx.get_file(packed)).stat().st_size
        page = await ctx.put_file(f"<script>alert({size})</script>".encode(), "size.html")
        return {"packed": packed, "page": page}
"""
REPEAT = """
    async def on_input(ctx, input):
        return await ctx.put_file(input.encode() * 2**20, input)
"""


def contracts(ns):
    ns.contract("pack", None, worker={"command": ["python3", "-c", PACK]})
    schema = {"type": "object", "required": ["data"], "properties": {"data": {"required": ["$file"]}}}
    ns.contract("parent", PARENT, delegates=("pack",), context={"inputSchema": schema}).verdict()


def test_a_file_past_the_size_of_any_value_goes_through_a_tree_and_back(ns, tmp_path):
    contracts(ns)
    (data := tmp_path / "data.bin").write_bytes(os.urandom(2**20) * 30)
    cli, run = Cli(ns), ("run", "parent", "--attach", f"data={data}", "--name", "job", "--idempotency-key", "once")

    assert cli.json(*run)["result"] == cli.json(*run)["result"]
    cli("result", "job", "--download", out := tmp_path / "out")

    assert gzip.decompress((out / "data.gz").read_bytes()) == data.read_bytes()
    assert str((out / "data.gz").stat().st_size) in (out / "size.html").read_text()


@pytest.mark.slow
def test_the_console_uploads_a_file_and_saves_a_page_without_showing_it(ns, tmp_path):
    contracts(ns)
    (data := tmp_path / "data.bin").write_bytes(bytes(9 * 2**20))

    with console(ns) as ui:
        page = ui.page
        ui.goto(f"/{ns.name}/contracts/parent")
        page.get_by_label("Choose a file").set_input_files(data)
        expect(page.get_by_label("data", exact=True)).not_to_be_empty()
        ui.axe()
        page.get_by_role("button", name="Start", exact=True).click()
        page.get_by_role("tab", name="Input and result").click()
        with page.expect_download() as saved:
            page.get_by_role("link", name="size.html").click()
        ui.axe()

        assert saved.value.suggested_filename == "size.html"
        size = Process(ns, page.get_by_role("heading", level=1).inner_text()).result()["packed"]["size"]
        assert saved.value.path().read_text() == f"<script>alert({size})</script>"


@pytest.mark.slow
@pytest.mark.disruptive
def test_files_outlast_a_restart_with_a_new_claim_and_a_move_to_postgresql_and_a_bucket(ns, api, release):
    repeat, made = ns.contract("repeat", REPEAT), {}

    def make(word):
        made[word] = repeat.run(word, name=word).result()["$file"]

    def download_all():
        with release.each_forwarded("api") as addresses:
            for viewer in (Application(ns, address, "viewer") for address in addresses):
                for word, id in made.items():
                    answer = viewer.get(f"processes/{word}/files/{id}")
                    assert (answer.status, answer.text.count(word), len(answer.text)) == (200, 2**20, len(word) * 2**20)
        return len(addresses)

    make("default")
    ns.cleanup.callback(
        kubectl, "-n", NAMESPACE, "delete", "pvc", "procfab-files", "--ignore-not-found", "--wait=false"
    )
    with (
        Namespace(api) as storage,
        bucket.in_pod(storage) as in_bucket,
        Database(api) as database,
        on_store(api, 1, files={"size": "1Gi"}),
    ):
        make("claim")
        assert in_operator("ls", "/var/lib/procfab-files/files").split() == [made["claim"]]
        download_all()

        release.upgrade(**MAINTENANCE)
        backup = back_up("--stopped")
        in_bucket["files"]["size"] = None
        release.upgrade(**database.values, **in_bucket)
        restore(backup)
        release.upgrade(**SERVICE, replicas=2)
        leader_first(api)  # and the pod that was in maintenance has gone

        make("bucket")
        assert download_all() == 2
