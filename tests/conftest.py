import pytest

from tests.support.databases import KINDS

# The other kernel tests run on PostgreSQL too, and the agent on every provider's profile, but only in `make test-full`.
ALWAYS_ON_POSTGRES = {
    "test_files.py",
    "test_invariants.py",
    "test_mailbox.py",
    "test_retention.py",
    "test_specialists.py",
}
SELDOM_RUN_PROFILES = ("azure", "deepseek", "mistral", "openrouter", "vllm", "ollama")


def pytest_collection_modifyitems(items):
    for item in items:
        case = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
        is_repeat = (
            item.path.parent.name == "kernel" and item.path.name not in ALWAYS_ON_POSTGRES and "postgres" in case
        )
        if is_repeat or (item.path.match("agent/test_providers.py") and set(case) & set(SELDOM_RUN_PROFILES)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=KINDS)
def make_database(request, tmp_path_factory):
    return lambda: KINDS[request.param](tmp_path_factory.mktemp("database"))


@pytest.fixture
def database(make_database):
    return make_database()
