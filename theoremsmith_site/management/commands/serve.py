from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from grading.database import log_database_errors
from lean.errors import InputError
from theoremsmith_site.accounts.links import create_sign_in_link, ensure_first_account, get_site_url
from theoremsmith_site.supervisor import supervise_processes
lazy from runs.jobs.queue import discard_interrupted_attempts


class Command(BaseCommand):
    help = "Start the web app and its worker."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=settings.PORT, help="default: PORT, or 8000")
        parser.add_argument("--no-worker", action="store_true", help="start no worker; run `run_huey` separately")

    def handle(self, **options: Any) -> None:
        port, user = options["port"], ensure_first_account()
        if not 0 < port < 1 << 16:
            raise InputError(f"--port is {port}; it must be from 1 to 65535.")

        def print_startup_message() -> None:
            self.stdout.write(f"theoremsmith is running at {get_site_url(port)}/ (Ctrl-C stops it)")
            if user and not user.has_usable_password():
                self.stdout.write(f"Sign in as {user} with this one-time link: {create_sign_in_link(user, port)}")
            self.stdout.flush()

        with suppress(KeyboardInterrupt):
            supervise_processes(settings.HOST, port, worker=not options["no_worker"], on_ready=print_startup_message)
        if not options["no_worker"]:
            with log_database_errors("discard the interrupted attempts"):
                discard_interrupted_attempts()
