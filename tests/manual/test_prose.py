"""The manual's links lead somewhere, and it leaves out no page, reason or chart value."""

import re

import pytest
import yaml

from procfab.model.reasons import Reason
from tests.support.manual import PAGES, ROOT, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        yield (page.parent / path if path else page).resolve(), anchor


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_links_into_the_released_manual_still_work():
    """To move a section, leave its heading behind with a pointer."""
    _, *released = (ROOT / "tests/manual/released-links.txt").read_text().splitlines()
    files = {link for link in released if (ROOT / link).is_file()}
    headings = {f"{page.relative_to(ROOT)}#{anchor}" for page in PAGES for anchor in anchors(page)}
    assert released
    assert [link for link in released if link not in files | headings] == []


@each_page
def test_the_rows_of_a_table_have_as_many_cells_as_its_heading(page):
    for table in re.findall(r"(?:^\|.*\n)+", prose(page), re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table


def test_the_tests_source_files_and_metrics_that_it_names_exist():
    sources = [
        file
        for folder in ("operator/src", "worker-image/src", "tests", "e2e")
        for file in (ROOT / folder).rglob("*.py")
    ]
    paths, code = "".join(f"{file}\n" for file in sources), "".join(file.read_text() for file in sources)
    text = "".join(map(prose, PAGES))

    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in code] == []
    assert [path for path in re.findall(r"`([\w/-]+\.py)`", text) if f"/{path}\n" not in paths] == []
    assert [name for name in re.findall(r"`procfab_(\w+?)(?:_total)?`", text) if name not in code] == []


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_the_readme_and_the_index_lead_to_every_page(index):
    linked = {ROOT / index, *(target for target, _ in links(ROOT / index))}
    assert [page.name for page in ROOT.glob("docs/**/*.md") if page not in linked] == []


def test_the_readme_shows_its_example_as_it_is():
    shown = [block.text for block in blocks(ROOT / "README.md") if block.is_manifest]
    assert shown == [(ROOT / "examples/hello/hello.yaml").read_text()]


def test_every_reason_has_a_cause_and_a_remedy():
    explained = {Reason.VALID}
    for row in re.findall(r"^\| (.*) \|$", prose(ROOT / "docs/troubleshooting.md"), re.MULTILINE):
        *_, reasons, cause, remedy = row.split(" | ")
        assert cause and remedy
        explained.update(re.findall(r"`(\w+)`", reasons))
    assert set(Reason) - explained == set()


def test_every_value_of_the_chart_is_named():
    text = "".join(page.read_text() for page in PAGES)
    values = yaml.safe_load((ROOT / "charts/procfab/values.yaml").read_text())
    names = {*values, *(name for value in values.values() if isinstance(value, dict) for name in value)}
    assert {name for name in names if not re.search(rf"[`.]{name}[`.]|\b{name}:", text)} == set()


def test_every_claim_of_the_trust_model_names_tests_that_exist():
    claims = (ROOT / "docs/security.md").read_text().partition("## What is claimed")[2].partition("\n## ")[0]
    sources = "".join(file.read_text() for folder in ("tests", "e2e") for file in (ROOT / folder).rglob("test_*.py"))
    named = [re.findall(r"`(test_\w+)`", row) for row in claims.splitlines() if row.startswith("| ")][1:]
    assert named and all(named)
    assert [test for tests in named for test in tests if f"def {test}(" not in sources] == []
