"""`files.*` and `limits.fileSize`, on today's defaults and on those that `--reuse-values` keeps from the release."""

import shutil
from functools import partial

import pytest

from procfab.model.settings import Bucket, FileSettings
from tests.support.chart import CHART, ROOT, Refused, of_kind, pod, render, settings

POSTGRES = {"postgres": {"secret": "db"}}


@pytest.fixture(params=["today", "released"])
def rendered(request, tmp_path):
    if request.param == "today":
        return render
    chart = shutil.copytree(CHART, tmp_path / "procfab")
    shutil.copy(ROOT / "tests/upgrade/values.yaml", chart / "values.yaml")
    return partial(render, chart=chart)


def claims(objects):
    return {each["metadata"]["name"]: each for each in of_kind(objects, "PersistentVolumeClaim")}


def strategy(objects):
    return of_kind(objects, "Deployment")[0]["spec"]["strategy"]["type"]


def test_by_default_files_share_the_stores_volume(rendered):
    objects = rendered(store={"size": "3Gi"})
    found = settings(objects)
    assert (found.files, found.store.size, found.limits.file_size) == (FileSettings(), "3Gi", "5Gi")
    assert list(claims(objects)) == ["procfab-store"]


def test_a_claim_is_kept_and_mounted_by_one_pod_at_a_time(rendered):
    objects = rendered(store=POSTGRES, files={"size": "50Gi", "storageClassName": "big"}, limits={"fileSize": "50Gi"})
    found, claim, spec = settings(objects), claims(objects)["procfab-files"], pod(objects)["spec"]

    assert (claim["spec"]["storageClassName"], claim["spec"]["resources"]["requests"]) == ("big", {"storage": "50Gi"})
    assert claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert {"name": "files", "persistentVolumeClaim": {"claimName": "procfab-files"}} in spec["volumes"]
    assert {"name": "files", "mountPath": str(found.files.path)} in spec["containers"][0]["volumeMounts"]
    assert (found.files.size, found.limits.file_size, strategy(objects)) == ("50Gi", "50Gi", "Recreate")


def test_a_bucket_serves_several_replicas_and_its_keys_stay_in_their_secret(rendered):
    bucket = {"bucket": "123", "prefix": "no: #1\n{{ x }}/", "endpoint": "http://s3.storage:8333"}
    objects = rendered(store=POSTGRES, replicas=2, files={"s3": bucket | {"secretName": "keys"}})

    assert settings(objects).files == FileSettings(s3=Bucket(**bucket))
    assert pod(objects)["spec"]["containers"][0]["envFrom"] == [{"secretRef": {"name": "keys"}}]
    assert (claims(objects), strategy(objects)) == ({}, "RollingUpdate")


def test_the_size_of_an_existing_claim_is_not_assumed():
    assert settings(render(store={"existingClaim": "mine"})).store.size is None


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"files": {"size": "1Gi"}, "store": POSTGRES, "replicas": 2}, "the claim of files.size serves only one"),
        ({"files": {"size": "1Gi"}, "extraVolumes": [{"name": "files"}]}, 'a volume named "files"'),
        ({"files": {"size": "large"}}, "files/size"),
        ({"files": {"storageClassName": "big"}}, "files.size; set that too"),
        ({"files": {"s3": {"secretName": "keys"}}}, "files.s3 needs a bucket"),
        ({"files": {"s3": {"bucket": "s3://files"}}}, "files/s3/bucket"),
        ({"files": {"s3": {"bucket": "files", "endpoint": "s3.storage:8333"}}}, "files/s3/endpoint"),
        ({"limits": {"fileSize": "51Gi"}}, "limits/fileSize"),
    ],
)
def test_values_that_cannot_work_are_refused(values, words):
    with pytest.raises(Refused, match=words):
        render(**values)
