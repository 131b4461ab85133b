"""The diagrams and tables of a request's stages and of pod scheduling, from the tables in `rules/`."""

from collections import defaultdict

from procfab.model.records import Stage
from procfab.rules import requests, scheduling


def with_transitions(page: str) -> str:
    """The page, with what lies between each pair of marks written afresh."""
    for name, text in (("stages", _stages()), ("scheduling", _scheduling())):
        start, end = f"<!-- `make generate` writes this from the table of {name}. -->", f"<!-- End of {name}. -->"
        before, _, rest = page.partition(start)
        _, found, after = rest.partition(end)
        if not found:
            raise ValueError(f"the page has no place for the {name}; add the lines {start} and {end}")
        page = f"{before}{start}\n\n{text}\n\n{end}{after}"
    return page


def _stages() -> str:
    edges: dict[tuple[str, str], list[str]] = defaultdict(list)
    rows = ["| Stage | Outcome | The first of these that applies |", "|---|---|---|"]
    for (stage, outcome), options in requests.TRANSITIONS.items():
        rows.append(f"| {stage.title()} | {outcome} | {'; '.join(option.step for option in options)} |")
        for step in (option.step for option in options):
            target = requests.NEXT_STAGE[step] or ("Succeeded" if step is requests.Step.SUCCEED else "Failed")
            edges[stage.title(), target.title()].append(step.name.lower().replace("_", " "))
    conditions = {o.step: o.condition for options in requests.TRANSITIONS.values() for o in options if o.condition}
    legend = ["| Move | Applies if |", "|---|---|", *(f"| {step} | {words} |" for step, words in conditions.items())]
    return "\n\n".join([_diagram(Stage.WORK.title(), edges), "\n".join(rows), "\n".join(legend)])


def _scheduling() -> str:
    edges: dict[tuple[str, str], list[str]] = defaultdict(list)
    rows = ["| The process | If | Then |", "|---|---|---|"]
    for state, options in scheduling.TRANSITIONS.items():
        for condition, step in options:
            rows.append(f"| {state} | {condition.words or 'none of these holds'} | {step} |")
            if target := scheduling.NEXT_STATE.get(step):
                edges[_node(state), _node(target)].append(step.replace("`", ""))
    return "\n\n".join([_diagram(_node(scheduling.State.NO_POD), edges), "\n".join(rows)])


def _node(state: scheduling.State) -> str:
    return state.name.title().replace("_", "")


def _diagram(first: str, edges: dict[tuple[str, str], list[str]]) -> str:
    lines = [
        f"    {source} --> {target}: {', '.join(dict.fromkeys(steps))}" for (source, target), steps in edges.items()
    ]
    return "\n".join(["```mermaid", "stateDiagram-v2", f"    [*] --> {first}", *lines, "```"])
