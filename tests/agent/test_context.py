"""`context.repositories` and `context.skills`."""

import pytest

from procfab.model.values import BadValue
from procfab_worker.errors import Invalid
from procfab_worker.workspace import repositories, skills
from procfab_worker.workspace.sites import Local
from tests.agent.rig import call, calls, says
from tests.agent.workspaces import NO_SECRETS, URL

SKILL = "---\nname: release\ndescription: Cut a release.\n---\nTag it, as notes/how.md says.\n"


def shop(**more):
    return {"repositories": [{"url": URL, "path": "shop"} | more]}


async def test_a_handler_finds_a_branch_a_tag_a_commit_and_the_default(world, pods, origin):
    pods.has_shell = False
    refs = {"commit": origin.commit({"v": "commit"}), "tag": "v1", "branch": "fix/a", "default": None}
    origin.commit({"v": "tag"})
    origin.git("tag", "-am", "one", "v1")
    origin.commit({"v": "branch"})
    origin.git("branch", "fix/a")
    origin.commit({"v": "default"})

    async def look(ctx, input):
        return {name: (pods.roots[0] / "in" / name / "v").read_text() for name in refs}

    await world.contract(
        "c", look, context={"repositories": [{"url": URL, "ref": r, "path": f"in/{n}"} for n, r in refs.items()]}
    )

    assert (await world.start("c")).result == {name: name for name in refs}


async def test_a_failed_checkout_fails_the_attempt_before_the_model_is_called(rig, pods, origin):
    pods.has_shell = False
    origin.commit({"a": ""})
    await rig.agent(context=shop(ref="nope"))

    status = await rig.run()
    assert f'repository {URL} cannot be checked out at nope in "shop"' in status.message
    assert "a branch, a tag or a commit's whole hash" in status.message
    assert not rig.sent and not (pods.roots[0] / "shop").exists()


def test_a_checkout_follows_no_link_and_leaves_an_earlier_one_alone(origin, tmp_path):
    origin.commit({"a": "a"})
    (root := tmp_path / "root").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (root / "link").symlink_to(outside)
    (root / "kept").mkdir()

    repositories.check_out(root, URL, None, "kept", False)
    with pytest.raises(Invalid, match="a link is in the way"):
        repositories.check_out(root, URL, None, "link/shop", False)
    assert [*outside.iterdir(), *(root / "kept").iterdir()] == []


def test_a_token_goes_only_to_its_host_and_is_written_nowhere(origin, tmp_path, monkeypatch):
    origin.commit({"a": "a"})
    monkeypatch.setenv("GIT_TOKEN", "general")
    monkeypatch.setenv("GIT_TOKEN_GIT_TEST", "s3cret $x")
    repositories.check_out(tmp_path, URL, None, "shop", False)

    def credential(host):
        return repositories._git(tmp_path / "shop", "credential", "fill", input=f"url=https://{host}/\n".encode())

    assert b"username=x-access-token\npassword=s3cret $x\n" in credential("git.test")
    with pytest.raises(Invalid, match="could not read Username"):
        credential("other.test")
    assert not any(b"s3cret" in path.read_bytes() for path in (tmp_path / "shop").rglob("*") if path.is_file())


async def test_a_runtime_that_would_ignore_them_is_refused(rig, pods, origin):
    pods.has_shell = False
    origin.commit({"a": ""})
    await rig.agent(context=shop())
    await rig.world.start("agent", type="Scoped", resident=True)
    await rig.world.ask("agent", "hello")
    (pod,) = rig.world.pods.values()

    with pytest.raises(BadValue, match="too old"):
        await rig.world.call(pod.caller, "hello", {})


@pytest.mark.parametrize("has_shell", [False, True])
async def test_a_skill_is_loaded_on_demand_and_leads_nowhere_else(rig, pods, origin, tmp_path, has_shell):
    pods.has_shell = has_shell
    (token := tmp_path / "token").write_text("the token")
    (origin.folder / ".skills/release").mkdir(parents=True)
    (origin.folder / ".skills/release/link").symlink_to(token)
    origin.commit({".skills/release/SKILL.md": SKILL, ".skills/release/notes/how.md": "With care."})
    files = None, "notes/how.md", "link", str(token), "../../../../token"
    loads = [call("load_skill", name="release", file=file) for file in files] + [call("load_skill", name="other")]
    context = shop() | {"skills": [{"path": "shop/.skills"}]}
    await rig.agent(calls(*loads), says("done"), grants={"shell": has_shell}, context=context)
    await rig.run()

    assert rig.offered(0)["load_skill"]["properties"]["name"]["description"] == "release: Cut a release."
    assert "Tag it" not in str(rig.sent[0])
    instructions, notes, *refused, unknown = rig.results()
    assert instructions.startswith(SKILL) and "link, notes/how.md" in instructions and notes == "With care."
    assert all("is not a file within" in each for each in refused) and "choose one of release" in unknown


@pytest.mark.parametrize(
    "written",
    [
        "It's a: b # remark\nlicense: MIT",
        ">-\n  It's\n\n  a: b\nmetadata:\n  description: other",
        "|\n  It's a: b",
        "'It''s\n  a: b' # remark",
        '"It\\u0027s a: b"',
        "\n  It's\n  a: b",
    ],
)
def test_a_description_in_each_style_of_yaml(tmp_path, written):
    (tmp_path / "SKILL.md").write_text(f"\ufeff---\nname: a-1\ndescription: {written}\n---\n", newline="\r\n")

    assert skills.catalogue([tmp_path])["a-1"]["description"] == "It's a: b"


@pytest.mark.parametrize(
    ("texts", "fault"),
    [
        ([], "has a SKILL.md"),
        (["# Release"], "must start with front matter"),
        ([SKILL.replace("release\n", "a--b\n")], "single hyphens"),
        ([SKILL, SKILL], "both hold a skill"),
        ([SKILL + "x" * 2**20], "larger than"),
        ([SKILL.replace("release\n", f"s{n}\n") for n in range(101)], "more than 100 skills"),
    ],
)
def test_a_bad_skill_is_named(tmp_path, texts, fault):
    for number, text in enumerate(texts):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "SKILL.md").write_text(text)

    with pytest.raises(Invalid, match=fault):
        skills.catalogue([tmp_path])


async def test_a_file_that_has_left_a_config_map_leaves_a_kept_workspace(tmp_path):
    for files in ({"old.sh": ""}, {"new.sh": ""}):
        source = {"configMap": "release", "files": {"SKILL.md": SKILL} | files}
        await Local(tmp_path).call("skills", {"sources": [source]}, NO_SECRETS)

    assert sorted(path.name for path in (tmp_path / ".skills/release").iterdir()) == ["SKILL.md", "new.sh"]
