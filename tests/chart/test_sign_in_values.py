import shutil

import pytest
import yaml

from procfab.model.settings import Oidc
from tests.support.chart import CHART, Refused, of_kind, render, settings

OIDC = {"issuer": "https://id.example.com/realm", "clientID": "console"}
URL = "https://example.com:8443/tools/agents/"
GATEWAY = {"enabled": True, "parentRefs": [{"name": "public", "namespace": "gateways"}]}


def test_nothing_is_published_and_nobody_signs_in_by_default():
    objects = render()
    assert of_kind(objects, "Ingress", "HTTPRoute", "Secret") == []
    assert (settings(objects).oidc, settings(objects).external_url) == (None, None)


def test_every_value_reaches_the_operator():
    oidc = OIDC | {"secretName": "123", "audience": "api", "usernameClaim": "sub", "groupsClaim": "roles"}
    oidc |= {"prefix": "sso:", "scopes": ["roles"], "sessionLifetime": "30d"}
    found = settings(render(externalURL=URL, auth={"oidc": oidc}))
    assert (found.oidc.wire(), found.external_url, found.base_path) == (oidc, URL[:-1], "/tools/agents")


def test_renderings_are_alike_and_the_operator_may_write_only_the_secret_of_its_key():
    objects = render(externalURL=URL, auth={"oidc": OIDC})
    assert objects == render(externalURL=URL, auth={"oidc": OIDC})
    (secret,) = of_kind(objects, "Secret")
    assert (secret["metadata"]["name"], secret.get("data")) == (f"{settings(objects).name}-sessions", None)
    rules = [rule for role in of_kind(objects, "Role", "ClusterRole") for rule in role["rules"]]
    writes = [rule for rule in rules if "secrets" in rule["resources"] and rule["verbs"] != ["get"]]
    assert [(rule["verbs"], rule["resourceNames"]) for rule in writes] == [(["patch"], ["procfab-sessions"])]
    assert not [rule for rule in rules if "impersonate" in rule["verbs"]]


def test_values_kept_from_a_release_without_sign_in_get_the_same_defaults(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text())
    new = ("auth", "ingress", "httpRoute", "externalURL")
    (chart / "values.yaml").write_text(yaml.safe_dump({key: values[key] for key in values if key not in new}))
    assert settings(render(chart=chart)).oidc is None
    given = {"externalURL": URL, "auth": {"oidc": OIDC}, "ingress": {"enabled": True}, "httpRoute": GATEWAY}
    assert render(chart=chart, **given) and settings(render(chart=chart, **given)).oidc == Oidc(**OIDC)
    assert settings(render(**given)).oidc == Oidc(**OIDC)


@pytest.mark.parametrize(("url", "path"), [(URL, "/tools/agents"), ("https://example.com", "/")])
def test_an_ingress_and_a_route_take_their_host_and_path_from_the_url(url, path):
    annotations = {"a": "b", "nginx.ingress.kubernetes.io/proxy-buffer-size": None}
    objects = render(
        externalURL=url,
        ingress={"enabled": True, "className": "edge", "tlsSecretName": "public", "annotations": annotations},
        httpRoute=GATEWAY | {"annotations": {"c": "d"}},
        service={"ports": {"api": 443}},
        tls={"secretName": "own"},
    )
    (ingress,), (route,) = of_kind(objects, "Ingress"), of_kind(objects, "HTTPRoute")
    backend = {"service": {"name": "procfab", "port": {"name": "api"}}}
    assert ingress["spec"] == {
        "ingressClassName": "edge",
        "tls": [{"hosts": ["example.com"], "secretName": "public"}],
        "rules": [
            {"host": "example.com", "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}
        ],
    }
    notes = {key.rpartition("/")[2]: value for key, value in ingress["metadata"]["annotations"].items()}
    assert notes == {"a": "b", "backend-protocol": "HTTPS", "proxy-read-timeout": "330"}
    (rule,) = route["spec"]["rules"]
    assert (route["spec"]["hostnames"], route["spec"]["parentRefs"]) == (["example.com"], GATEWAY["parentRefs"])
    assert (rule["matches"][0]["path"]["value"], rule["backendRefs"]) == (path, [{"name": "procfab", "port": 443}])
    assert route["metadata"]["annotations"] == {"c": "d"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"auth": {"oidc": OIDC | {"prefix": ""}}}, "prefix"),
        *(({"auth": {"oidc": OIDC | {"prefix": each}}}, "prefix.*own names") for each in ("s", "system:", "system:a:")),
        ({"auth": {"oidc": OIDC | {"issuer": "http://id.example.com"}}}, "issuer"),
        ({"auth": {"oidc": OIDC | {"sessionLifetime": "31d"}}}, "sessionLifetime"),
        ({"auth": {"oidc": {"issuer": OIDC["issuer"]}}}, "clientID"),
        ({"auth": {"oidc": {"clientID": "console"}}}, "issuer.*to turn sign-in off"),
        *(({"externalURL": each}, "externalURL") for each in ("example.com", f"{URL}?a", f"{URL}..")),
        *(({"externalURL": f"http://a/{each}"}, "externalURL cannot begin") for each in ("ui/", "v1", "auth/a")),
        ({"ingress": {"enabled": True}}, "externalURL"),
        ({"httpRoute": GATEWAY, "externalURL": "https://192.0.2.1"}, "DNS name"),
        ({"httpRoute": {"enabled": True}, "externalURL": URL}, "parentRefs"),
    ],
    ids=str,
)
def test_a_bad_value_is_refused_by_name(values, cause):
    with pytest.raises(Refused, match=cause):
        render(**values)
