"""Signing in by link, and the account page with its password and API tokens."""

from typing import cast

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from theoremsmith_site.accounts import links
from theoremsmith_site.models import Token


@login_not_required
@never_cache
@require_GET
def sign_in_with_link(request: HttpRequest, user_id: int, signature: str) -> HttpResponse:
    if user := links.authenticate_link(user_id, signature):
        login(request, user)
    elif not request.user.is_authenticated:
        messages.error(request, "That link has been used, or is more than a day old.")
        return redirect("sign-in")
    return redirect("runs")


@never_cache
def manage_account(request: HttpRequest) -> HttpResponse:
    user, secret = cast(User, request.user), ""
    form_class = PasswordChangeForm if user.has_usable_password() else SetPasswordForm
    form = form_class(user, request.POST if "new_password1" in request.POST else None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is set.")
        return redirect("account")
    if "token_name" in request.POST:
        secret = Token.create_for_user(user, request.POST["token_name"].strip()[:100] or "Unnamed")
    for field in form.fields.values():
        field.widget.attrs.pop("autofocus", None)
    context = {"form": form, "secret": secret, "tokens": Token.objects.filter(user=user).order_by("-pk")}
    return render(request, "accounts/account.html", context)


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(Token, pk=token_id, user=request.user)
    token.delete()
    messages.success(request, f"The token “{token}” was revoked.")
    return redirect("account")
