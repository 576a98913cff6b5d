from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandParser

from lean.errors import InputError
from theoremsmith_site.accounts.links import create_sign_in_link, ensure_first_account
from theoremsmith_site.models import Token


class Command(BaseCommand):
    help = "Print a one-time sign-in link, or a new API token."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", metavar="USER", help="default: the first account")
        parser.add_argument("--port", type=int, default=settings.PORT, help="the value of `serve --port`")
        parser.add_argument("--token", metavar="NAME", help="create an API token with this name instead")

    def handle(self, **options: Any) -> None:
        username, token_name = options["user"], options["token"]
        user = User.objects.filter(username=username, is_active=True).first() if username else ensure_first_account()
        if user is None:
            raise InputError(
                f"There is no active account called {username}." if username else "There is no active superuser."
            )
        self.stdout.write(
            Token.create_for_user(user, token_name[:100]) if token_name else create_sign_in_link(user, options["port"])
        )
