"""Tokens, and RBAC as the stored roles and bindings give it. Nothing keeps a user from granting more than they hold."""

import secrets

API_SERVER_AUDIENCE = "https://kubernetes.default.svc"
ADMIN = {"username": "admin", "groups": ["system:masters", "system:authenticated"]}


class Auth:
    def __init__(self, registry):
        self._registry = registry
        self._tokens = {}

    def add_token(self, token, user, audiences=(), bound_to=()):
        """It is valid for as long as the objects that it is bound to exist."""
        self._tokens[token] = user, list(audiences) or [API_SERVER_AUDIENCE], bound_to
        return token

    def issue(self, account, audiences=(), pod=None):
        namespace, name = account["metadata"]["namespace"], account["metadata"]["name"]
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
        user = {"username": f"system:serviceaccount:{namespace}:{name}", "uid": account["metadata"]["uid"]}
        extra = {f"authentication.kubernetes.io/pod-{key}": [pod["metadata"][key]] for key in ("name", "uid") if pod}
        user |= {"groups": groups, "extra": extra}
        return self.add_token(secrets.token_hex(16), user, audiences, [account, pod] if pod else [account])

    def review_token(self, token, audiences=()):
        user, own, bound_to = self._tokens.get(token, (None, [], ()))
        shared = [each for each in audiences or [API_SERVER_AUDIENCE] if each in own]
        if shared and all(map(self._exists, bound_to)):
            return {"authenticated": True, "user": user, "audiences": shared}
        return {"user": {}, "error": "invalid bearer token"}

    def allows(self, username, groups, attributes):
        if "system:masters" in groups:
            return True
        namespace = attributes.get("namespace")
        local = [each for each in self._registry.list("RoleBinding") if each["metadata"]["namespace"] == namespace]
        for binding in (*self._registry.list("ClusterRoleBinding"), *local):
            if any(_is_subject(subject, username, groups) for subject in binding.get("subjects", ())):
                role = self._registry.find(binding["roleRef"]["kind"], namespace, binding["roleRef"]["name"]) or {}
                if any(_covers(rule, attributes) for rule in role.get("rules", ())):
                    return True
        return False

    def _exists(self, obj):
        metadata = obj["metadata"]
        found = self._registry.find(obj["kind"], metadata["namespace"], metadata["name"])
        return found is not None and found["metadata"]["uid"] == metadata["uid"]


def _is_subject(subject, username, groups):
    if subject["kind"] == "ServiceAccount":
        return username == f"system:serviceaccount:{subject.get('namespace')}:{subject['name']}"
    return subject["name"] in (groups if subject["kind"] == "Group" else [username])


def _covers(rule, attributes):
    resource = "/".join(filter(None, (attributes["resource"], attributes.get("subresource"))))
    wanted = {"apiGroups": attributes.get("group", ""), "resources": resource, "verbs": attributes["verb"]}
    names = rule.get("resourceNames")
    return all({"*", value} & set(rule.get(field, ())) for field, value in wanted.items()) and (
        not names or attributes.get("name") in names
    )
