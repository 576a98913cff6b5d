from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from theoremsmith_site import views
from theoremsmith_site.accounts import views as accounts
from theoremsmith_site.api import api

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "theoremsmith"
admin.site.index_title = "Curation"
admin.site.enable_nav_sidebar = False  # the task list needs its width; our header has the links

urlpatterns = [
    path("", include("runs.urls")),
    path("", include("grading.urls")),
    path("sign-in/", LoginView.as_view(template_name="accounts/sign_in.html"), name="sign-in"),
    path("sign-in/<int:user_id>/<signature>/", accounts.sign_in_with_link),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", accounts.manage_account, name="account"),
    path("account/tokens/<int:token_id>/revoke/", accounts.revoke_token, name="revoke-token"),
    path("health", views.check_health, name="health"),
    path("admin/", admin.site.urls),
    path("api/", api.urls),
]

handler403, handler404, handler500 = views.render_forbidden, views.render_not_found, views.render_server_error
