"""Tokens that are created and revoked during a fault run, and what must hold."""

import random

from tests.faults.invariants import require
from tidelog.services.gateway.access.tokens import find_token, new_token
from tidelog.shared.model.config.token import Token
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Apply, Delete

REVOKED = "a token works until it is revoked, and never after"


class Tokens:
    """In a nineteenth of the seeds, admins compete for two names. It listens to the log."""

    def __init__(self, seed, harness):
        self._rng, self._harness = random.Random(f"tokens {seed}"), harness
        self._secrets = {}
        """By hash."""
        self._created, self._revoked = {}, set()
        """The secret that each Token was created with, and those that an admin has revoked."""
        self.is_on = seed % 19 == 0

    def act(self, ask):
        rng = self._rng
        if not self.is_on or rng.random() > 0.6:
            return
        # An admin's list may be old, and its name may be another token's by now.
        if self._created and rng.random() < 0.4:
            ask(Delete, (rng.choice(list(self._created)[-3:]),))
            return
        secret, spec = new_token("the home's token", "deploy", "shop", None)
        self._secrets[spec.hash] = secret
        dry_run, only_create = False, True
        ask(Apply, (Document("Token", "", rng.choice(["ci", "ana"]), spec),), dry_run, only_create)

    def __call__(self, entry, changed):
        if not self.is_on:
            return
        if isinstance(command := entry.commit.input, Delete):
            self._revoked.update(command.resources)
        for token in (each for each in changed if isinstance(each, Token)):
            self._created.setdefault(token.ref, self._secrets[token.spec.hash])
        for ref, secret in self._created.items():
            found = find_token(self._harness.world, secret)
            due = None if ref in self._revoked else ref
            words = f"at #{entry.position}, {ref} {'still' if found else 'no longer'} works"
            require((found and found.ref) == due, REVOKED, words)
