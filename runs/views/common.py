"""Pagination and rendering of the list pages."""

from collections.abc import Mapping

from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import patch_vary_headers

PAGE_SIZE = 30


def get_page[Row: Model](request: HttpRequest, rows: QuerySet[Row]) -> Page[Row]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def render_list(request: HttpRequest, template_name: str, context: Mapping[str, object]) -> HttpResponse:
    """Render only the template's `results` partial if that element is the htmx target."""
    is_partial = request.headers.get("HX-Target") == "results"
    response = render(request, f"{template_name}#results" if is_partial else template_name, context)
    patch_vary_headers(response, ["HX-Target"])
    return response
