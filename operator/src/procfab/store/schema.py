"""Versioned migrations. A released migration never changes; a change of schema is a new file."""

import re
import uuid
from importlib import resources

from procfab.store.connection import Connection, StoreError

UPGRADE = "install the release that wrote it, or a later one"


def migrations() -> list[str]:
    files = sorted((resources.files("procfab.store") / "migrations").iterdir(), key=lambda file: file.name)
    return [file.read_text(encoding="utf-8") for file in files]


def tables(version: int) -> list[str]:
    """Those that hold records at this version."""
    statements = re.findall(r"\b(CREATE|DROP) TABLE (\w+)", "\n".join(migrations()[:version]))
    last_verbs = {table: verb for verb, table in statements}
    return sorted(table for table, verb in last_verbs.items() if verb == "CREATE")


def require_known(version: int, what: str) -> None:
    if version > (known := len(migrations())):
        raise StoreError(f"{what} has schema version {version}, and this release knows only {known}; {UPGRADE}")


def migrate(connection: Connection, target: int | None = None) -> str:
    """Brings the schema up to date, or to `target`, within the caller's transaction. Returns the store's identity."""
    connection.execute("CREATE TABLE IF NOT EXISTS store (id TEXT NOT NULL, version BIGINT NOT NULL)")
    if not connection.execute("SELECT id FROM store"):
        connection.execute("INSERT INTO store (id, version) VALUES (?, 0)", [str(uuid.uuid4())])
    ((identity, version),) = connection.execute("SELECT id, version FROM store")
    require_known(version, "the store")
    for number, script in enumerate(migrations()[version:target], start=version + 1):
        for statement in filter(str.strip, script.split(";")):
            connection.execute(statement)
        connection.execute("UPDATE store SET version = ?", [number])
    return str(identity)
