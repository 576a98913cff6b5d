"""API tokens. Only a token's hash is stored, so a database dump contains no usable token."""

import hashlib
import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models


def _hash_secret(secret: str) -> str:
    # SHA-256 is sufficient: `secret` is 256 random bits, not a password.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Token(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def create_for_user(cls, user: User, name: str) -> str:
        """Create a token and return its secret, which is not stored."""
        secret = f"tsm_{secrets.token_urlsafe(32)}"
        cls.objects.create(user=user, name=name, digest=_hash_secret(secret))
        return secret

    @staticmethod
    def find_user(secret: str) -> User | None:
        return next(iter(User.objects.filter(tokens__digest=_hash_secret(secret), is_active=True)), None)
