"""Files for a world's workers, through the real worker port."""

from contextlib import asynccontextmanager

from procfab.kernel.maintenance import files, retention
from procfab.throttle import Throttles
from procfab_worker.files import Copies
from procfab_worker.protocol.storage import HttpStorage
from tests.support.worker_port import worker_port


@asynccontextmanager
async def serving_files(world, folder):
    async with worker_port(world, Throttles(world.kernel.settings.limits)) as http:
        others = world.surroundings

        def surroundings(pod):
            (own := folder / "pods" / pod.caller.name).mkdir(parents=True, exist_ok=True)
            (own / "token").write_text(pod.caller.name)
            return others(pod) | {"copies": Copies(HttpStorage(str(http.make_url("")), str(own / "token")), str(own))}

        world.surroundings = surroundings
        yield http


async def left_after_sweeping(world):
    """The content of each blob."""
    await retention.trim(world.kernel)
    await files.collect(world.kernel)
    return sorted(path.read_bytes() for path in (world.kernel.settings.files.path / "files").glob("*"))
