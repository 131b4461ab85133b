"""`python -m procfab.generate [--check]`, from the root of a checkout."""

import argparse
import json
import sys
from pathlib import Path

import yaml

from procfab.api import openapi
from procfab.generate import crds, dashboard, docs, tickets, transitions


def _files() -> dict[Path, str]:
    process_model, stages = Path("docs/process-model.md"), Path("docs/request-stages.md")
    files = {
        Path("docs/openapi.json"): json.dumps(openapi.document(), indent=1) + "\n",
        Path("charts/procfab/files/dashboard.json"): json.dumps(dashboard.document(), indent=1) + "\n",
        process_model: docs.with_diagram(process_model.read_text(encoding="utf-8")),
        stages: transitions.with_transitions(stages.read_text(encoding="utf-8")),
    }
    for resource in crds.RESOURCES:
        page = Path(f"docs/resources/{resource.kind.name.lower()}.md")
        files[page] = docs.with_fields(page.read_text(encoding="utf-8"), resource)
    for crd in (*map(crds.crd, crds.RESOURCES), tickets.crd()):
        text = "# Generated from the models by `make generate`.\n" + _yaml(crd)
        for folder in ("crds", "charts/procfab/files/crds"):
            files[Path(folder, f"{crd['spec']['names']['plural']}.yaml")] = text
    return files


def _yaml(document: object) -> str:
    class WithoutAnchors(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    return yaml.dump(document, Dumper=WithoutAnchors, sort_keys=False, width=120)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the CRDs and the generated docs.")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if a file is out of date")
    check = parser.parse_args().check
    stale = {p: text for p, text in _files().items() if not p.exists() or p.read_text(encoding="utf-8") != text}
    if check and stale:
        sys.exit(f"out of date: {', '.join(map(str, stale))}; run `make generate`")
    for path, text in stale.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
