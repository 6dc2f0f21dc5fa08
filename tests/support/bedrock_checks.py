"""What AWS would check: a body against botocore's service model, and a signature, computed without botocore."""

import hashlib
import hmac
import re
from functools import cache
from urllib.parse import quote

from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import ParamValidator


@cache
def _service(name):
    loader = Loader(extra_search_paths=[Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    return ServiceModel(loader.load_service_model(name, "service-2"))


def faults_in(body, operation="Converse"):
    is_rerank = operation == "Rerank"
    shape = _service("bedrock-agent-runtime" if is_rerank else "bedrock-runtime").operation_model(operation).input_shape
    report = ParamValidator().validate(body if is_rerank else {**body, "modelId": "m"}, shape)
    return [report.generate_report()] if report.has_errors() else list(_limit_faults(body, shape, "body"))


def _limit_faults(value, shape, path):
    """botocore leaves enumerations, patterns and upper limits to the server."""
    rules = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, held in value.items():
            yield from _limit_faults(held, shape.members[name], f"{path}.{name}")
    elif shape.type_name == "list":
        for item in value:
            yield from _limit_faults(item, shape.member, f"{path}[]")
    if (
        value not in rules.get("enum", [value])
        or ("pattern" in rules and not re.fullmatch(rules["pattern"], value))
        or ("max" in rules and (value if isinstance(value, int | float) else len(value)) > rules["max"])
    ):
        yield f"{path} is wrong"


def signed_by(request, secrets, region="us-east-1"):
    """The id of the key in `secrets` (id: secret) whose signature `request` carries, or `None`."""
    form = r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(form, request.headers["authorization"]).groups()
    stamp = request.headers["x-amz-date"]
    must_sign = {"host", "content-type", *(name for name in request.headers if name.startswith("x-amz"))}
    if (
        key_id not in secrets
        or scope != f"{stamp[:8]}/{region}/bedrock/aws4_request"
        or must_sign - {*names.split(";")}
    ):
        return None
    lines = "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names.split(";"))
    canonical = "\n".join([request.method, quote(request.path), "", lines, names, _sha256(request.body)])
    key = f"AWS4{secrets[key_id]}".encode()
    for step in (*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", stamp, scope, _sha256(canonical.encode())])):
        key = hmac.digest(key, step.encode(), "sha256")
    return key_id if key.hex() == signature else None


def _sha256(data):
    return hashlib.sha256(data).hexdigest()
