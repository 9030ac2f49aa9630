"""Making a token, and recognizing one by its hash.

AWS's signatures are HMACs keyed with "AWS4" and the secret, and HMAC replaces a key of over 64
bytes with its SHA-256. Tokens are that long, so that hash is enough to check a signature. It is
also enough to make one, so the log has it only encrypted, with the home's token as the key.
"""

import hmac
import secrets
from hashlib import sha256

from tidelog.shared.access_keys import TOKEN_PREFIX
from tidelog.shared.model.base import Instant
from tidelog.shared.model.config.token import Role, Token, TokenSpec
from tidelog.shared.model.world import World


def new_token(
    home_token: str, role: Role, namespace: str, expires: Instant | None
) -> tuple[str, TokenSpec]:
    token = TOKEN_PREFIX + secrets.token_hex(32)
    digest = _hash(token)
    aws_hash = _xor_with_pad(sha256(aws_key(token)).digest(), home_token, digest)
    return token, TokenSpec(role, digest, aws_hash.hex(), namespace, expires)


def find_token(world: World, token: str) -> Token | None:
    digest = _hash(token)
    return next((each for each in world.of_kind(Token, "Token") if each.spec.hash == digest), None)


def aws_key(secret: str) -> bytes:
    return f"AWS4{secret}".encode()


def stored_aws_key(home_token: str, spec: TokenSpec) -> bytes:
    """As a key of HMAC, this is the same as the token's `aws_key`."""
    return _xor_with_pad(bytes.fromhex(spec.aws_hash), home_token, spec.hash)


def _hash(token: str) -> str:
    """A token is 256 random bits, so it needs no salt and no slow hash."""
    return sha256(token.encode(errors="replace")).hexdigest()


def _xor_with_pad(data: bytes, home_token: str, digest: str) -> bytes:
    """Encrypts and decrypts. Each token has a pad of its own, which is used for nothing else."""
    pad = hmac.digest(home_token.encode(), f"aws key {digest}".encode(), "sha256")
    return bytes(a ^ b for a, b in zip(data, pad, strict=True))
