"""Staff users have every permission on the models of CURATED_APPS. Only a superuser manages accounts."""

from typing import Any

from django.contrib.auth.backends import ModelBackend

CURATED_APPS = ("runs", "grading")


class CuratorBackend(ModelBackend):
    def has_perm(self, user_obj: Any, perm: str, obj: Any = None) -> bool:
        return _can_curate(user_obj, perm.partition(".")[0]) or super().has_perm(user_obj, perm, obj)

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return _can_curate(user_obj, app_label) or super().has_module_perms(user_obj, app_label)


def _can_curate(user: Any, app_label: str) -> bool:
    return bool(user.is_active and user.is_staff and app_label in CURATED_APPS)
