from django.urls import path

from grading.views.answers import try_answer
from grading.views.steps import step_through_slot

urlpatterns = [
    path("tasks/<task_id>/try/", try_answer, name="try"),
    path("tasks/<task_id>/slots/<int:position>/", step_through_slot, name="steps"),
]
