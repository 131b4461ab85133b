# An agent with no code mends a failing test, and answers with a patch. Put your repository's url and host in both.
apiVersion: procfab.dev/v1alpha1
kind: TaskContract
metadata: {name: mend}
spec:
  task: |
    A test in /workspace/shop fails. Run `python3 -m unittest` there, find the cause, and mend the code.
    Then write the patch with `git add -A && git diff --cached > /tmp/fix.patch`, and attach it.
  context:
    repositories:
      - {url: https://git.example.com/shop.git, ref: main, path: shop}
  capabilities:
    models: [local]
    shell: true
    hosts: [git.example.com]
    secrets: [{name: git, key: token, env: GIT_TOKEN}]
  constraints:
    rules: [Do not change the tests.]
    budget: {tokens: 500000}
  output:
    schema:
      type: object
      required: [cause, patch]
      properties:
        cause: {type: string}
        patch: {type: object, required: [$file]}
  success:
    review: {contract: try-patch}
---
# The reviewer has a checkout of its own. It runs the agent's code, so it is a command, which lacks its pod's token.
apiVersion: procfab.dev/v1alpha1
kind: TaskContract
metadata: {name: try-patch}
spec:
  task: Apply the patch, and run the tests.
  context:
    repositories:
      - {url: https://git.example.com/shop.git, ref: main, path: shop}
  capabilities:
    hosts: [git.example.com]
    secrets: [{name: git, key: token, env: GIT_TOKEN}]
  worker:
    command:
      - python3
      - -c
      - |
        import json, os, subprocess

        patch = json.load(open(os.environ["PROCFAB_INPUT"]))["input"]["result"]["patch"]["path"]
        verdict = {"verdict": "approve"}
        for command in (
            ["git", "apply", "--index", patch],
            ["git", "diff", "--cached", "--exit-code", "--", "*test_*"],
            ["python3", "-m", "unittest"],
        ):
            ran = subprocess.run(command, cwd="/workspace/shop", capture_output=True, text=True)
            if ran.returncode:
                verdict = {"verdict": "revise", "feedback": f"{command} failed: {(ran.stdout + ran.stderr)[-2000:]}"}
                break
        json.dump(verdict, open(os.environ["PROCFAB_RESULT"], "w"))
