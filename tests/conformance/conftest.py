import pytest

from tests.agent.rig import Rig
from tests.conformance.subjects import OnKernel, OnKit


@pytest.fixture(params=["kit", "kit-replayed", "kernel", "kernel-replayed"])
async def process(request, tmp_path):
    replay = request.param.endswith("replayed")
    if request.param.startswith("kit"):
        yield OnKit(replay=replay)
    else:
        async with Rig.serving(tmp_path) as rig:
            yield OnKernel(rig, replay=replay)


@pytest.fixture
def run(process):
    async def run(on_input, *more, input=None, **options):
        await process.load(on_input, *more, **options)
        return await process.send(input)

    return run
