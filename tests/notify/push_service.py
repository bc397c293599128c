"""A stand-in for a browser and its push service. It reads messages by RFC 8291 and RFC 8292."""

import json
import re
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from secrets import token_bytes, token_hex

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.waiting import until


def to_text(raw):
    return urlsafe_b64encode(raw).decode().rstrip("=")


def to_bytes(text):
    return urlsafe_b64decode(text + "==")


def point(raw):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), raw)


class Subscriber:
    """One subscription at a `Receiver`. It takes only what `server_key` has signed."""

    def __init__(self, service, server_key):
        self.service, self.server_key, self.path = service, server_key, f"/push/{token_hex(8)}"
        self._private, self._auth = ec.generate_private_key(ec.SECP256R1()), token_bytes(16)
        public = self._private.public_key()
        self._public = public.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        keys = {"p256dh": to_text(self._public), "auth": to_text(self._auth)}
        self.subscription = {"endpoint": service.url + self.path, "keys": keys}

    @property
    def attempts(self):
        return [each for each in self.service.attempts if each.path == self.path]

    @property
    def messages(self):
        return [self._read(each) for each in self.service.taken if each.path == self.path]

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    def wait(self, count=1):
        until(lambda: len(self.messages) >= count)
        return self.messages[count - 1]

    def claims(self, request):
        found = re.fullmatch(r"vapid t=(.+)\.(.+), ?k=(.+)", request.headers["authorization"])
        signed, signature = found[1], to_bytes(found[2])
        assert found[3] == self.server_key
        halves = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        key = point(to_bytes(self.server_key))
        key.verify(encode_dss_signature(*halves), signed.encode(), ec.ECDSA(SHA256()))
        return json.loads(to_bytes(signed.partition(".")[2]))

    def _read(self, request):
        claims, body = self.claims(request), request.body
        assert claims["aud"] == self.service.url
        assert time.time() < claims["exp"] <= time.time() + 86400
        assert int(request.headers["ttl"]) > 0
        assert (request.headers["content-encoding"], len(body) <= 4096) == ("aes128gcm", True)
        salt, theirs, sealed = body[:16], body[21:86], body[86:]
        shared = self._private.exchange(ec.ECDH(), point(theirs))
        info = b"WebPush: info\0" + self._public + theirs
        secret = HKDF(SHA256(), 32, self._auth, info).derive(shared)
        key = HKDF(SHA256(), 16, salt, b"Content-Encoding: aes128gcm\0").derive(secret)
        nonce = HKDF(SHA256(), 12, salt, b"Content-Encoding: nonce\0").derive(secret)
        return json.loads(AESGCM(key).decrypt(nonce, sealed, None).rstrip(b"\0")[:-1])
