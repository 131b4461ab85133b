"""Blobs as objects in an S3 bucket. boto3 finds the credentials: in the environment, or by the pod's identity."""

from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from procfab.blobs.base import BlobError, Misconfigured, Reader
from procfab.model.settings import Bucket as Settings

_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "max_attempts": 2},
    max_pool_connections=50,
    # Each file has its SHA-256, and not every server knows the checksums that AWS added later.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_LASTING = {"NoSuchBucket", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "PermanentRedirect"}


class Bucket:
    piece = 6 * 2**20  # a part has at least 5 MiB, and an object at most 10,000 parts
    failures: tuple[type[Exception], ...] = (BotoCoreError, ClientError)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        session = boto3.Session(region_name=settings.region)
        self._client = session.client("s3", endpoint_url=settings.endpoint, config=_CONFIG)

    def __str__(self) -> str:
        return f'the bucket "{self._settings.bucket}"'

    def reported(self, failure: Exception) -> Exception:
        code = failure.response.get("Error", {}).get("Code") if isinstance(failure, ClientError) else None
        if code in _LASTING or isinstance(failure, NoCredentialsError):
            remedy = "an administrator can check the chart's files.s3, and the keys in its Secret"
            return Misconfigured(f"{self} cannot be used: {str(failure).rstrip('.')}; {remedy}")
        return BlobError(f"{self} failed: {failure}")

    def capacity(self) -> None:
        return None

    def create(self, id: str, size: int) -> "_Whole | _InParts":
        return (_Whole if size <= self.piece else _InParts)(self._client, self._address(id))

    def open(self, id: str) -> Reader | None:
        try:
            body: Reader = self._client.get_object(**self._address(id))["Body"]
        except self._client.exceptions.NoSuchKey:
            return None
        return body

    def delete(self, id: str) -> None:
        address = self._address(id)
        unfinished = self._client.list_multipart_uploads(Bucket=address["Bucket"], Prefix=address["Key"])
        for upload in unfinished.get("Uploads", ()):
            self._client.abort_multipart_upload(**address, UploadId=upload["UploadId"])
        self._client.delete_object(**address)

    def _address(self, id: str) -> dict[str, str]:
        return {"Bucket": self._settings.bucket, "Key": self._settings.prefix + id}


class _Whole:
    def __init__(self, client: Any, address: dict[str, str]) -> None:
        self._client, self._address = client, address
        self._data: bytes | bytearray = b""

    def write(self, data: bytes | bytearray) -> None:
        self._data = data

    def commit(self) -> None:
        self._client.put_object(**self._address, Body=self._data)

    def close(self) -> None:
        self._data = b""


class _InParts:
    def __init__(self, client: Any, address: dict[str, str]) -> None:
        self._client = client
        self._upload = address | {"UploadId": client.create_multipart_upload(**address)["UploadId"]}
        self._parts: list[dict[str, object]] = []

    def write(self, data: bytes | bytearray) -> None:
        number = len(self._parts) + 1
        tag = self._client.upload_part(**self._upload, PartNumber=number, Body=data)["ETag"]
        self._parts.append({"PartNumber": number, "ETag": tag})

    def commit(self) -> None:
        self._client.complete_multipart_upload(**self._upload, MultipartUpload={"Parts": self._parts})

    def close(self) -> None:
        pass
