"""An upstream that makes and verifies signatures of its own, which hold an organisation's id as the API's do."""

import hmac
import json
import re
from base64 import b64decode, b64encode

from mockclaude import MockClaude, files
from tests.support import Upstream

ORGANISATION = "7c1d9e42-5b3a-4f68-9a0e-d24c81b6f357"
_FIELD = r'"(?:signature|encrypted_\w+|redactedContent|data)": ?"'
_SEALED = re.compile(rf'({_FIELD})([^"]+)'.encode())


class SigningUpstream(Upstream):
    """It answers 400 to a signature that it did not make and to any placeholder, and 404 to a thread that it lacks."""

    def __init__(self):
        super().__init__()
        self.made = {}
        self.refused = []
        self._days = 0
        self.next_day()

    def next_day(self):
        """Its threads have expired, and its signatures still hold. Returns the double to script."""
        self._days += 1
        self.claude = MockClaude(check="api", seed=100 + self._days)
        self.seen.clear()
        return self.claude

    @property
    def bodies(self):
        return [json.loads(body) for _, _, body in self.seen if body]

    def sign(self, inner):
        mac = hmac.digest(b"the upstream's own", inner, "sha512")
        sealed = b64encode(b"\x12\xc8\x01\x0a\x46\x08" + mac[: mac[0] % 3] + ORGANISATION.encode() + mac)
        self.made[sealed] = inner
        return sealed

    def answer(self, method, path, headers, body):
        if b"[scrubbed" in body or any(sealed not in self.made for _, sealed in _SEALED.findall(body)):
            self.refused.append(body)
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": "Invalid `signature`"}}
            return 400, {"content-type": "application/json"}, [json.dumps(error).encode()]
        if self.answers:
            return self.answers.pop(0)
        inner = _SEALED.sub(lambda match: match[1] + self.made[match[2]], body)
        status, headers, chunks = super().answer(method, path, {**headers, "content-length": str(len(inner))}, inner)
        if status >= 400:
            self.refused.append(b"".join(chunks))
        return status, headers, [_SEALED.sub(lambda match: match[1] + self.sign(match[2]), b"".join(chunks))]


def holds(text, secret=ORGANISATION):
    """Whether the secret is in the text, as it is or in base64, from whichever character that starts."""
    runs = (run[skip:] for run in re.findall(r"[A-Za-z0-9+/]{40,}", text) for skip in range(4))
    return secret in text or any(secret.encode() in b64decode(run[: len(run) // 4 * 4]) for run in runs)


def leaking(folder, secret=ORGANISATION):
    """The files that hold it. A cassette breaks long text into pieces, so it is searched as it reads too."""
    found = []
    for path in (each for each in folder.rglob("*") if each.is_file()):
        text = path.read_text(encoding="utf-8")
        if holds(text, secret) or ('"exchanges"' in text and holds(repr(files.load(path).exchanges), secret)):
            found.append(path.name)
    return found
