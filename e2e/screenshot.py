"""Takes the README's picture of the console, from the run that `make demo` leaves."""

from playwright.sync_api import expect

from e2e.harness import ROOT, Api, Namespace
from e2e.harness.browser import console


def main() -> None:
    with Namespace(Api(), standing="procfab-demo") as ns, console(ns, viewport=(1360, 700)) as ui:
        page = ui.page
        page.get_by_role("link", name="coordinator").click()
        page.get_by_role("treeitem").filter(has_text="diagnose-").last.click()
        page.get_by_role("tab", name="Input and result").click()
        expect(page.get_by_role("tabpanel")).to_contain_text("evidence")
        page.screenshot(path=ROOT / "docs/console.png")


if __name__ == "__main__":
    main()
