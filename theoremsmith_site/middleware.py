"""Middleware for request validation and login, and the error responses that pages and the API share."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect

from grading.core.pool import GraderBusyError
from lean.errors import InputError, SmithError

RETRY_AFTER_SECONDS = 1


def is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def render_error(request: HttpRequest, status: int, message: str) -> HttpResponse:
    """Return an error response: JSON for the API, a fragment for htmx, and otherwise a page."""
    if is_api_request(request):
        return JsonResponse({"detail": message}, status=status)
    template = "partials/error.html" if "HX-Request" in request.headers else "error.html"
    return render(request, template, {"status": status, "message": message}, status=status)


def render_exception(request: HttpRequest, error: SmithError | type[SmithError]) -> HttpResponse:
    """Return the error response for `error`, whose class determines the status. Ninja requires this signature."""
    status = 400 if isinstance(error, InputError) else 503 if isinstance(error, GraderBusyError) else 500
    response = render_error(request, status, str(error))
    if isinstance(error, GraderBusyError):
        response["Retry-After"] = RETRY_AFTER_SECONDS
    return response


class RequestValidationMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        max_size, content_length = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, request.headers.get("Content-Length", "")
        if content_length.isdecimal() and int(content_length) > max_size:
            return render_error(request, 413, f"A request may be at most {max_size >> 20} MB.")
        if "%00" in request.get_full_path():  # PostgreSQL rejects a query parameter that contains NUL
            return render_error(request, 400, "A URL must not contain a NUL character.")
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return render_exception(request, error) if isinstance(error, SmithError) else None


class HtmxLoginRequiredMiddleware(LoginRequiredMiddleware):
    def process_view(self, request: HttpRequest, view_func: Any, view_args: Any, view_kwargs: Any) -> Any:
        if is_api_request(request):  # the API authenticates by token
            return None
        login_redirect = super().process_view(request, view_func, view_args, view_kwargs)
        if login_redirect and (htmx := request.htmx):  # type: ignore[attr-defined]
            # htmx would follow an ordinary redirect, and swap the sign-in page into the request's target element.
            return HttpResponseClientRedirect(redirect_to_login(htmx.current_url_abs_path or "/").url)
        return login_redirect
