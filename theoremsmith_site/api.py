"""The API under /api/: its authentication, errors and documentation page. The apps define the endpoints."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase
from ninja.security import HttpBearer

from grading.api import router as grading_router
from lean.errors import SmithError
from runs.api import router as runs_router
from theoremsmith_site.middleware import render_error, render_exception
from theoremsmith_site.models import Token


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := Token.find_user(token):
            request.user = user
        return user


class LocalSwagger(DocsBase):
    """Ninja's own page loads from a CDN unless ninja is an installed app, which would slow every command."""

    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        options = {"url": self.get_openapi_url(api, kwargs), "deepLinking": True, "validatorUrl": None}
        return render(request, "api.html", {"options": options})


def _require_session_or_token(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def call_authenticated_view(request: HttpRequest, **arguments: Any) -> HttpResponse:
        TokenAuth()(request)
        return login_required(view)(request, **arguments)

    return call_authenticated_view


api = NinjaAPI(
    title="theoremsmith",
    version="1",
    description="Create a token on your [account page](/account/), and send it as `Authorization: Bearer TOKEN`.",
    urls_namespace="api",
    auth=TokenAuth(),
    docs=LocalSwagger(),
    docs_decorator=_require_session_or_token,
)
api.add_exception_handler(SmithError, render_exception)
api.add_exception_handler(PermissionDenied, lambda request, error: render_error(request, 403, str(error)))
api.add_router("", runs_router)
api.add_router("", grading_router)
