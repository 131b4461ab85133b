"""The program `procfab-store`, and a store with files for it to copy."""

import hashlib
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from procfab.model.records import File
from tests.support.databases import blobs_of
from tests.support.settings import SETTINGS
from tests.support.stores import run


def command(database, tmp_path, *words, input=b""):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(SETTINGS | {"store": database.settings.model_dump(mode="json", exclude_unset=True)}))
    options = [] if words == ("verify",) else ["--config", config]
    program = Path(sys.executable).with_name("procfab-store")
    return subprocess.run([program, *words, *options], input=input, capture_output=True, check=False)


def resealed(data):
    body = data[: data.rindex(b'{"sha256"')]
    return body + json.dumps({"sha256": hashlib.sha256(body).hexdigest()}).encode() + b"\n"


def id_of(content):
    return f"file-{hashlib.sha256(content).hexdigest()[:32]}"


async def add_files(database, *contents, **files):
    """`files` are the settings that say where their bytes go."""
    blobs, store, rows = blobs_of(database, **files), database.open(), []
    for content in contents:
        with closing(blobs.create(id_of(content), len(content))) as upload:
            upload.write(content)
            upload.commit()
        facts = {"namespace": "team", "name": "file", "created_at": 0.0, "kept_until": 0.0}
        rows.append(File(id=id_of(content), size=len(content), sha256=upload.sha256, **facts))
    await run(store, lambda tx: [tx.add(row) for row in rows])
    await store.close()
