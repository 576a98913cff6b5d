"""One-time sign-in links. The signature covers `last_login`, so using a link invalidates it."""

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator

DEFAULT_USERNAME = "admin"


class _SignInTokenGenerator(PasswordResetTokenGenerator):
    key_salt = "theoremsmith.sign-in"

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        # Django's implementation drops the microseconds of `last_login`, which allows reuse within a second.
        return f"{user.pk}{user.password}{user.last_login}{timestamp}"


def get_site_url(port: int) -> str:
    host = "127.0.0.1" if settings.HOST in ("0.0.0.0", "::") else settings.HOST
    return settings.PUBLIC_URL or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


def create_sign_in_link(user: User, port: int) -> str:
    # Not `reverse`, which would import every view into a command.
    return f"{get_site_url(port)}/sign-in/{user.pk}/{_SignInTokenGenerator().make_token(user)}/"


def authenticate_link(user_id: int, signature: str) -> User | None:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if _SignInTokenGenerator().check_token(user, signature) else None


def ensure_first_account() -> User | None:
    """Return the oldest active superuser. If there are no users, create one without a password."""
    if not User.objects.exists():
        user = User(username=DEFAULT_USERNAME, is_staff=True, is_superuser=True)
        user.set_unusable_password()
        User.objects.bulk_create([user], ignore_conflicts=True)
    return User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
