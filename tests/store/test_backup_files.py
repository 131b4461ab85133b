"""The bytes of files in a backup."""

import io
import json
import random

import pytest

from procfab.model.refusals import NoRoom
from procfab.store import archive, backup
from procfab.store.archive import BadBackup
from tests.support.backups import add_files, command, id_of, resealed
from tests.support.databases import PostgresDatabase, SqliteDatabase, back_up, restore

LARGE = random.Random(0).randbytes(2 * 2**20 + 1)
CONTENTS = [b"", b"small", LARGE]


@pytest.fixture
def folder(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("volume")


@pytest.fixture
async def source(tmp_path):
    await add_files(source := SqliteDatabase(tmp_path), *CONTENTS)
    return source


def held(volume):
    return sorted((path.read_bytes() for path in volume.glob("files/*")), key=len)


def verified(data):
    return backup.verify(archive.Reader(io.BytesIO(data)))


def format_of(data):
    return json.loads(data.partition(b"\n")[0])["procfabBackup"]


async def test_files_move_to_postgresql_and_back(source, folder):
    there, claim, back = PostgresDatabase(folder()), folder(), folder()
    await restore(there, await back_up(source), path=claim)
    data = await back_up(there, path=claim)
    summary = await restore(SqliteDatabase(back), data)

    assert held(claim) == held(back) == CONTENTS
    assert (format_of(data), str(summary)) == (2, str(verified(data))) and str(summary).endswith(", 3 files")


async def test_a_store_with_no_files_keeps_the_first_format(database):
    await database.open().close()
    assert format_of(await back_up(database)) == 1


async def test_a_backup_without_files_has_their_rows_and_its_restore_leaves_their_bytes(source, tmp_path):
    made = command(source, tmp_path, "backup", "--without-files")
    assert format_of(made.stdout) == 1 and made.stderr.endswith(b", 0 files\n")

    summary = await restore(source, made.stdout, replace=True)
    assert (summary.rows["files"], held(tmp_path)) == (3, CONTENTS)


async def test_a_missing_or_damaged_file_is_left_out_with_a_warning(source, tmp_path, folder, caplog):
    (tmp_path / "files" / id_of(b"")).unlink()
    (tmp_path / "files" / id_of(LARGE)).write_bytes(LARGE[::-1])
    data = await back_up(source)
    summary = await restore(SqliteDatabase(target := folder()), data)

    assert [id_of(content) in caplog.text for content in CONTENTS] == [True, False, True]
    assert summary.files == verified(data).files == {id_of(b"small")}
    assert held(target) == [b"small"]


async def test_a_restore_mends_files_and_deletes_those_of_the_store_that_it_replaces(source, tmp_path):
    data = await back_up(source)
    await add_files(source, b"later")
    (tmp_path / "files" / id_of(b"small")).unlink()
    (tmp_path / "files" / id_of(LARGE)).write_bytes(LARGE[::-1])

    await restore(source, data, replace=True)
    assert held(tmp_path) == CONTENTS


DAMAGE = {
    "cut within a file": lambda data: data[: len(data) // 2],
    "cut after the files": lambda data: data[: data.rindex(b'{"sha256"')],
    "other bytes": lambda data: data.replace(b'"c21hbGw="', b'"c21hbGs="'),
    "not base64": lambda data: resealed(data.replace(b'"c21hbGw="', b'"!"')),
    "a path for an id": lambda data: resealed(data.replace(id_of(LARGE).encode(), b"../store.db")),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_backup_adds_no_file_and_takes_none_away(source, tmp_path, folder, damage):
    """As when a restore is to move the files from the store's volume to a claim."""
    data, claim = DAMAGE[damage](await back_up(source)), folder()
    await add_files(source, b"later", path=claim)
    before = source.image()

    with pytest.raises(BadBackup):
        await restore(source, data, replace=True, path=claim)
    assert (held(tmp_path), held(claim), source.image()) == (CONTENTS, [b"later"], before)


async def test_a_restore_with_nowhere_to_put_files_changes_nothing(source, folder):
    target = PostgresDatabase(folder())
    with pytest.raises(NoRoom, match=r"files\.size.*files\.s3"):
        await restore(target, await back_up(source))
    assert target.image() is None
