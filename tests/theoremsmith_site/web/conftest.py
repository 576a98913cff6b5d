"""The example is forged once. Its build stays on disk, and each test gets a fresh copy of its rows."""

import logging

import pytest
from django.core import serializers
from django.db import connections
from django.template import Context, VariableDoesNotExist
from django.test import Client
from huey.contrib.djhuey import HUEY

from grading.models import Grading
from grading.targets import get_shared_pool
from runs.jobs.executor import run_to_completion
from runs.models import Build, Event, Job, Repository, Run, Slot, Stage, Task, Theorem
from runs.models.options import ForgeOptions
from runs.pipeline.start import create_run
from runs.sources.address import parse_source
from tests.support.server import ServerProcess, get_shared_database_env, open_browser_page
from theoremsmith_site.models import Token

GOAL, HELPER = "Sorting.length_sort.lean", "Sorting.length_place.lean"
PROOF_FRAGMENT = "List.length_cons"
"""In the goal's original proof, and nowhere else."""
OPTIONAL_VARIABLES = {"across_tasks", "notice", "out_of_band", "scope"}
"""Context keys that a template tests for, and that only some of its callers set."""
OPTIONAL_ATTRIBUTES = {"stages", "user"}
"""Only a Run has `stages`, and a request has no `user` before the authentication middleware."""


@pytest.fixture(scope="session")
def serialized_rows(toolchain, django_db_setup, django_db_blocker):
    models = [Repository, Build, Theorem, Task, Slot, Job, Run, Stage, Event, Grading]
    with django_db_blocker.unblock():
        run_to_completion(create_run(parse_source("example"), ForgeOptions(("Sorting.length_sort",))))
        rows = serializers.serialize("json", [row for model in models for row in model.objects.all()])
        for model in reversed(models):
            model.objects.all().delete()
    yield rows
    get_shared_pool().close()
    get_shared_pool.cache_clear()


@pytest.fixture
def task(serialized_rows, db):
    for row in serializers.deserialize("json", serialized_rows):
        row.save()
    return Task.objects.get()


@pytest.fixture(autouse=True)
def queue():
    """Jobs run at once, in this process. Runs and scans wait for a commit, which only some tests make."""
    HUEY.immediate = True
    yield
    HUEY.immediate = False


@pytest.fixture(autouse=True)
def fail_on_undefined_template_variables(caplog):
    """Django logs each failed lookup at DEBUG level. Unlike `string_if_invalid`, that covers `if` and `for` tags."""
    caplog.set_level(logging.DEBUG, "django.template")
    yield
    records = (record for record in caplog.get_records("call") if record.name == "django.template")
    assert {record.getMessage() for record in records if _is_undefined_variable(record)} == set()


def _is_undefined_variable(record):
    if not record.exc_info or not isinstance(error := record.exc_info[1], VariableDoesNotExist):
        return False
    (name, template_name), container = record.args, error.params[-1]
    if template_name.startswith(("admin/", "django/")):  # Django's templates rely on undefined variables
        return False
    if isinstance(container, Context):
        return name not in OPTIONAL_VARIABLES
    # A missing key or index, or an attribute of a null relation, is not a misspelt name.
    return name not in OPTIONAL_ATTRIBUTES and not isinstance(container, dict | list | None)


class SignedInClient(Client):
    """A client with a session for `user`, and an API token for `call_api`."""

    def __init__(self, user):
        super().__init__()
        self.user, self.token = user, Token.create_for_user(user, "tests")
        self.force_login(user)

    def get_page(self, path, status=200, **query):
        response = self.get(path, query or None)
        assert response.status_code == status
        return response.text

    def call_api(self, method, path, body=None):
        send = getattr(Client(headers={"Authorization": f"Bearer {self.token}"}), method)
        return send(f"/api{path}") if body is None else send(f"/api{path}", body, content_type="application/json")


@pytest.fixture
def curator(db, django_user_model):
    return SignedInClient(django_user_model.objects.create_user("carla", is_staff=True))


@pytest.fixture
def member(db, django_user_model):
    return SignedInClient(django_user_model.objects.create_user("milo"))


@pytest.fixture(scope="module")
def server(django_db_setup):
    """Shares the test database, so a test that uses it needs `transactional_db`."""
    with ServerProcess(get_shared_database_env()) as server_process:
        yield server_process


@pytest.fixture
def page(server, transactional_db, curator, settings, monkeypatch):
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop in this thread
    cookie = curator.cookies[settings.SESSION_COOKIE_NAME]
    with open_browser_page(server.url) as browser_page:
        browser_page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": server.url}])
        yield browser_page
        connections.close_all()
