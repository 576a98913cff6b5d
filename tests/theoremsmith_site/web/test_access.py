"""Authentication and authorization."""

import json
import re
from urllib.parse import urlsplit

import pytest
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.contrib import admin
from django.contrib.auth.models import User
from django.test import Client
from django.urls import URLResolver, get_resolver

from grading.models import Batch
from runs.models import Export, Run, Scan
from runs.pipeline.start import create_run
from runs.sources.address import parse_source
from runs.views.consumers import CLOSE_NOT_FOUND
from tests.support.responses import assert_error
from tests.theoremsmith_site.web.conftest import PROOF_FRAGMENT, SignedInClient
from theoremsmith_site.accounts.links import create_sign_in_link, ensure_first_account
from theoremsmith_site.api import api
from theoremsmith_site.asgi import application
from theoremsmith_site.models import Token

pytestmark = pytest.mark.django_db
PUBLIC_PATHS = {"/health", "/sign-in/", "/admin/login/"}


def list_route_paths(patterns, prefix="/"):
    """Yield one path for each route in `patterns`."""
    for pattern in patterns:
        route = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[\w:]+>", "1", str(pattern.pattern)).strip("^$")
        yield from list_route_paths(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else [route]


def test_every_page_redirects_anonymous_users_to_sign_in(client):
    pages = {path for path in list_route_paths(get_resolver().url_patterns) if not path.startswith("/api/")}
    assert {"/", "/tasks/1/try/", "/admin/runs/task/"} | PUBLIC_PATHS <= pages
    for path in (pages - PUBLIC_PATHS) | {"/api/docs", "/api/openapi.json"}:
        response = client.get(path)
        assert response.status_code == 302 and urlsplit(response.url).path in PUBLIC_PATHS, path
        assert (posted := client.post(path)).status_code == 405 or urlsplit(posted.url).path in PUBLIC_PATHS, path


@pytest.mark.parametrize("authorization", ["", "Bearer ", "Bearer tsm_wrong"])
def test_every_endpoint_requires_a_token_even_with_a_session(curator, authorization):
    paths = api.get_openapi_schema()["paths"]
    assert "/api/tasks/{task_id}/grade" in paths
    for path, methods in paths.items():
        for method in methods:
            response = curator.generic(method, re.sub(r"{\w+}", "1", path), headers={"Authorization": authorization})
            assert (response.status_code, response.json()) == (401, {"detail": "Unauthorized"}), (method, path)


@async_to_sync
async def open_websocket(path, origin, cookies, message_count=1):
    """Return the first `message_count` ASGI messages that the server sends."""
    cookie = "; ".join(f"{name}={morsel.value}" for name, morsel in cookies.items())
    headers = [(b"host", b"localhost:8000"), (b"origin", origin.encode()), (b"cookie", cookie.encode())]
    socket = ApplicationCommunicator(
        application, {"type": "websocket", "path": path, "query_string": b"", "headers": headers}
    )
    await socket.send_input({"type": "websocket.connect"})
    messages = [await socket.receive_output(60) for _ in range(message_count)]
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(60)
    return messages


@pytest.mark.django_db(transaction=True)
def test_the_websocket_rejects_anonymous_and_cross_origin_requests(member):
    path, same_origin = f"/runs/{create_run(parse_source('example')).pk}/log/", "http://localhost:8000"
    assert open_websocket(path, same_origin, member.cookies)[0]["type"] == "websocket.accept"
    assert open_websocket(path, same_origin, {})[0]["type"] == "websocket.close"
    assert open_websocket("/elsewhere/", same_origin, member.cookies)[0]["type"] == "websocket.close"
    for origin in ("http://localhost:8001", "null", ""):
        assert open_websocket(path, origin, member.cookies)[0]["type"] == "websocket.close"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("create_job", "expected_readers"),
    [
        (Scan.objects.create, {"staff", "owner", "other"}),
        (lambda **fields: Batch.objects.create(size=0, **fields), {"staff", "owner"}),
        (lambda **fields: Export.objects.create(format="zip", **fields), {"staff"}),
    ],
    ids=["scan", "batch", "export"],
)
def test_the_job_websocket_follows_the_visibility_of_the_job_type(member, curator, create_job, expected_readers):
    job = create_job(owner=member.user, state="done")
    job.append_log([("stage", "private line")])
    path, origin = f"/jobs/{job.job_id}/log/", "http://localhost:8000"
    clients = {"staff": curator, "owner": member, "other": SignedInClient(User.objects.create_user("other"))}
    for role, client in clients.items():
        _, message = open_websocket(path, origin, client.cookies, message_count=2)
        if role in expected_readers:
            assert json.loads(message["text"]) == {"lines": [[1, "stage", "private line"]]}, role
        else:
            assert message == {"type": "websocket.close", "code": CLOSE_NOT_FOUND}, role
    assert open_websocket(path, origin, {})[0]["type"] == "websocket.close"
    assert open_websocket(path, "http://localhost:8001", curator.cookies)[0]["type"] == "websocket.close"


def test_a_sign_in_link_works_once():
    for _ in range(2):  # the second is made and used within a second of a sign-in
        link = urlsplit(create_sign_in_link(ensure_first_account(), 8000)).path
        assert Client().get(link.replace("-", "-0").replace("sign-0in", "sign-in")).url == "/sign-in/"
        assert "No runs yet" in Client().get(link, follow=True).text
        assert "has been used" in Client().get(link, follow=True).text
    assert User.objects.get().is_superuser


def test_no_first_account_is_made_where_accounts_exist(member):
    assert ensure_first_account() is None


def test_a_password_set_on_the_account_page_signs_in(member, client):
    member.post("/account/", {"new_password1": "correct horse", "new_password2": "correct horse"})
    assert "Old password" in member.get_page("/account/")
    assert "do not match" in client.post("/sign-in/", {"username": "milo", "password": "wrong"}).text
    assert client.post("/sign-in/", {"username": "milo", "password": "correct horse"}).url == "/"


def test_a_token_is_shown_once_stored_hashed_and_revoked_by_its_owner(member, curator):
    member.token = re.search(r"tsm_[\w-]+", member.post("/account/", {"token_name": "trainer"}).text)[0]
    token = Token.objects.get(name="trainer")
    assert member.token not in member.get_page("/account/") + repr(vars(token))
    assert_error(curator.post(f"/account/tokens/{token.pk}/revoke/"), 404, "nothing at this URL")
    assert member.call_api("get", "/config").json()["user"] == "milo"
    member.post(f"/account/tokens/{token.pk}/revoke/")
    assert_error(member.call_api("get", "/config"), 401, "Unauthorized")


def test_tokens_of_an_inactive_user_are_rejected(member):
    User.objects.update(is_active=False)
    assert_error(member.call_api("get", "/config"), 401, "Unauthorized")


def test_solutions_and_curation_need_staff(task, member, curator):
    solved = curator.call_api("post", f"/tasks/{task.pk}/grade", {"answers": task.get_solution()})
    assert solved.json()["reward"] == 1
    task_path, grading_path = f"/tasks/{task.pk}/", f"/tasks/{task.pk}/try/?grading={task.gradings.latest('pk').pk}"
    for path in (task_path, f"/runs/{task.runs.get().pk}/", grading_path):
        assert PROOF_FRAGMENT in re.sub("<[^>]+>", "", curator.get_page(path))
        assert PROOF_FRAGMENT not in re.sub("<[^>]+>", "", member.get(path).text)
    for suffix in ("complete.zip", "extension/"):
        assert "need a staff account" in member.get_page(task_path + suffix, 403)
    for method, suffix in (("get", "download?solution=true"), ("post", "extend")):
        response = member.call_api(method, task_path + suffix)
        assert response.status_code == 403 and "need a staff account" in response.json()["detail"]
    assert PROOF_FRAGMENT not in member.call_api("get", f"/tasks/{task.pk}").text
    for model in admin.site._registry:
        path = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        member.get_page(path, 302)
        curator.get_page(path, 403 if model._meta.app_label == "auth" else 200)


def test_only_staff_and_its_owner_change_a_run(member, curator):
    curator_run = create_run(parse_source("example"), owner_id=curator.user.pk)
    member_run = create_run(parse_source("example"), owner_id=member.user.pk)
    for verb in ("cancel", "retry", "delete"):
        response = member.post(f"/runs/{curator_run.pk}/{verb}/")
        assert response.status_code == 403 and "Only staff and the run" in response.text
    assert_error(member.call_api("delete", f"/runs/{curator_run.pk}"), 403, "Only staff and the run")
    assert member.call_api("post", f"/runs/{member_run.pk}/cancel").json()["state"] == "cancelled"
    assert curator.call_api("delete", f"/runs/{member_run.pk}").status_code == 204
    assert Run.objects.get().state == "queued"


def test_a_post_without_a_csrf_token_is_rejected(member):
    csrf_client = Client(enforce_csrf_checks=True)
    csrf_client.force_login(member.user)
    assert_error(csrf_client.post("/runs/new/", {"source": "example", "action": "forge"}), 403, "CSRF")
    assert not Run.objects.exists()


def test_an_anonymous_htmx_request_gets_a_client_redirect(client):
    response = client.get("/scans/1/", headers={"HX-Request": "true", "HX-Current-URL": "http://testserver/runs/new/"})
    assert response["HX-Redirect"] == "/sign-in/?next=/runs/new/"


def test_the_health_check_is_public_and_omits_error_details(client, settings, tmp_path):
    assert client.get("/health").json() == {"status": "ok"}
    settings.DATA_DIR = tmp_path / "gone"
    response = client.get("/health")
    assert (response.status_code, response.json()) == (503, {"status": "failing"})
