"""The health check, and the pages for errors."""

import logging
import tempfile

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from huey.contrib.djhuey import HUEY

from theoremsmith_site.middleware import is_api_request, render_error

logger = logging.getLogger(__name__)


@login_not_required
@never_cache
def check_health(request: HttpRequest) -> HttpResponse:
    """The endpoint is unauthenticated, so the cause of a failure is only logged."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        HUEY.pending_count()
        with tempfile.TemporaryFile(dir=settings.DATA_DIR, buffering=0) as file:
            file.write(b".")
    except Exception as error:  # each kind of queue has errors of its own
        logger.error("The health check failed: %r", error)
        return JsonResponse({"status": "failing"}, status=503)
    return JsonResponse({"status": "ok"})


def render_forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render_error(request, 403, str(exception) or "Your account may not do that.")


def render_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render_error(request, 404, "There is nothing at this URL. It may have been deleted.")


def render_server_error(request: HttpRequest) -> HttpResponse:
    message = "Internal server error. See the server's log for details."
    if not is_api_request(request):
        vars(request).pop("user", None)  # looking the user up needs the database, which may be what failed
    return render_error(request, 500, message)
