"""Has `time` tell a loop's virtual time, in the test's thread alone."""

import inspect
import sys
import threading
import time
from functools import cache


def follow(loop, monkeypatch):
    thread = threading.current_thread()

    def in_this_thread(virtual, real):
        return lambda *arguments: (virtual if threading.current_thread() is thread else real)(*arguments)

    clocks = {time.time: loop.wall_time, time.monotonic: loop.time, time.sleep: loop.sleep}
    patched = {real: in_this_thread(virtual, real) for real, virtual in clocks.items()}
    for constructor in _constructors_with_clocks():
        defaults = (patched.get(each, each) if inspect.isbuiltin(each) else each for each in constructor.__defaults__)
        monkeypatch.setattr(constructor, "__defaults__", tuple(defaults))
    for real, replacement in patched.items():
        monkeypatch.setattr(time, real.__name__, replacement)


@cache
def _constructors_with_clocks():
    """Those of the operator that have a clock as a default, which was bound when they were imported."""
    modules = [module for name, module in sys.modules.items() if name.startswith("procfab.")]
    constructors = {each.__init__ for module in modules for each in vars(module).values() if inspect.isclass(each)}
    return [
        constructor
        for constructor in filter(inspect.isfunction, constructors)
        if any(each is time.time or each is time.monotonic for each in constructor.__defaults__ or ())
    ]
