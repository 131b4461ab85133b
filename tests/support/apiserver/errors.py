_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    415: "UnsupportedMediaType",
    422: "Invalid",
}


class StatusError(Exception):
    """A refusal, which is sent as a `Status`."""

    def __init__(self, code, message, reason=None):
        super().__init__(message)
        self.code = code
        self.body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}
        self.body["reason"] = reason or _REASONS.get(code, "InternalError")


def invalid(resource, name, fault):
    kind = f"{resource.kind}.{resource.group}".rstrip(".")
    return StatusError(422, f'{kind} "{name}" is invalid: {fault}')


def conflict(resource, name, why):
    return StatusError(409, f'Operation cannot be fulfilled on {resource} "{name}": {why}')
