"""Log in to a cloud's managed Prometheus through that cloud's own command."""

import re
from collections.abc import Callable
from functools import cache
from urllib.parse import urlsplit

from forensics.collect.running import Runner
from parsers.kubectl.tree import text
from parsers.values.fields import decode_json

# Takes a request's URL, and returns the headers that prove who asks. It raises RefusedError.
Login = Callable[[str], dict[str, str]]

_AZURE = "https://prometheus.monitor.azure.com"
_TOKENS = {
    r"monitoring\.googleapis\.com": ("gcloud", "auth", "print-access-token"),
    r"[\w.-]+\.prometheus\.monitor\.azure\.com": (
        "az", "account", "get-access-token", f"--resource={_AZURE}", "--query=accessToken", "--output=tsv",
    ),
}  # fmt: skip
_AMAZON = r"aps-workspaces(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com|api\.aws)"


def _printed(*command: str) -> str:
    with Runner().output(list(command)) as answer:
        return answer.read().decode(errors="replace").strip()


def _signed(url: str, region: str, credentials: str) -> dict[str, str]:
    import aws_sdk_signers as aws

    keys, parts = decode_json(credentials) or {}, urlsplit(url)
    identity = aws.AWSCredentialIdentity(
        access_key_id=text(keys, "AccessKeyId") or "",
        secret_access_key=text(keys, "SecretAccessKey") or "",
        session_token=text(keys, "SessionToken"),
    )
    place = aws.URI(host=parts.hostname or "", port=parts.port, path=parts.path, query=parts.query)
    request = aws.AWSRequest(destination=place, method="GET", body=None, fields=aws.Fields())
    signed = aws.SigV4Signer().sign(request=request, identity=identity, properties={"region": region, "service": "aps"})
    return {field.name: field.as_string() for field in signed.fields}


def login_for(host: str) -> Login | None:
    """Return the login for one of the clouds' own hosts. No other host is ever sent a cloud's credential."""
    printed = cache(_printed)
    if amazon := re.fullmatch(_AMAZON, host):
        return lambda url: _signed(url, amazon[1], printed("aws", "configure", "export-credentials"))
    command = next((command for pattern, command in _TOKENS.items() if re.fullmatch(pattern, host)), None)
    return (lambda _: {"Authorization": f"Bearer {printed(*command)}"}) if command else None
