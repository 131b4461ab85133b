"""Objects may be created in any order."""


def test_a_message_waits_for_its_process_which_waits_for_its_contract(ns):
    message = ns.message("late", "hello")
    assert "late" in message.reaches("Pending", "ProcessNotFound")["message"]

    process = ns.process("late", "later", type="Scoped", resident=True)
    assert "later" in process.reaches("Pending", "ContractNotFound")["message"]

    ns.contract("later")
    assert message.result() == "hello"


def drift(wanted, live, path=""):
    """The fields of a manifest that the cluster holds in another form, as Argo CD would compare them."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return [each for key in wanted for each in drift(wanted[key], live.get(key), f"{path}.{key}")]
    if isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        return [each for pair in zip(wanted, live, strict=True) for each in drift(*pair, f"{path}[]")]
    return [] if wanted == live or not (wanted or live) else [f"{path}: {wanted!r} became {live!r}"]
