"""Each test gets a namespace of its own, so that many run at once."""

from collections.abc import Generator, Iterator
from contextlib import suppress

import pytest

pytest.register_assert_rewrite("e2e.harness", "tests.reconciler.test_api_server")

from e2e.harness import Api, ApiError, Namespace, Release  # noqa: E402


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "disruptive: stops or reconfigures the operator, and so must run alone")


@pytest.fixture(scope="session")
def api() -> Api:
    return Api()


@pytest.fixture
def ns(api: Api) -> Iterator[Namespace]:
    with Namespace(api) as namespace:
        yield namespace


@pytest.fixture
def release(api: Api) -> Release:
    return Release(api)


@pytest.fixture(scope="module")
def api_address(api: Api) -> Iterator[str]:
    with Release(api).forwarded("api") as address:
        yield address


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Function) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds to a failure what its namespace held, and what the operator logged about it."""
    report = yield
    if report.when == "call" and report.failed and (namespace := item.funcargs.get("ns")):
        with suppress(ApiError, AssertionError):
            report.sections.append((f"namespace {namespace.name}", namespace.describe()))
            lines = [line for line in Release(namespace.api).log().splitlines() if namespace.name in line]
            report.sections.append(("operator log", "\n".join(lines[-20:])))
    return report
