from django.urls import path

from runs.access import download_task
from runs.views import jobs, new, repositories, runs, solvers, tasks

urlpatterns = [
    path("", runs.list_runs, name="runs"),
    path("runs/new/", new.show_new_run_form, name="new-run"),
    path("scans/<int:scan_id>/", new.show_scan_panel, name="scan"),
    path("runs/<int:run_id>/", runs.show_run, name="run"),
    path("runs/<int:run_id>/log.txt", runs.show_log_text, name="run-log"),
    path("runs/<int:run_id>/cancel/", runs.cancel_run, name="run-cancel"),
    path("runs/<int:run_id>/retry/", runs.retry_run, name="run-retry"),
    path("runs/<int:run_id>/delete/", runs.delete_run, name="run-delete"),
    path("jobs/", jobs.list_jobs, name="jobs"),
    path("jobs/<int:job_id>/", jobs.show_job, name="job"),
    path("jobs/<int:job_id>/cancel/", jobs.cancel_job, name="job-cancel"),
    path("repositories/", repositories.list_repositories, name="repositories"),
    path("repositories/<int:repository_id>/", repositories.show_repository, name="repository"),
    path("repositories/versions/<key>/", repositories.list_theorems, name="theorems"),
    path("repositories/versions/<key>/preview/", repositories.preview_cut, name="preview"),
    path("repositories/versions/<key>/run/", repositories.start_build_run, name="build-run"),
    path("tasks/", tasks.list_tasks, name="tasks"),
    path("tasks/<task_id>/", tasks.show_task, name="task"),
    path("tasks/<task_id>/picture/", tasks.show_cut_graph, name="task-picture"),
    path("tasks/<task_id>/extension/", tasks.show_extension_panel, name="task-extension"),
    path("tasks/<task_id>/solvers/", solvers.show_solvers_panel, name="task-solvers"),
    path("tasks/<task_id>/oddish/", solvers.run_on_oddish, name="task-oddish"),
    path("tasks/<task_id>/files/", tasks.browse_files, name="task-files"),
    path("tasks/<task_id>/files/<path:path>", tasks.browse_files, name="task-files"),
    path("tasks/<task_id>/solver.zip", download_task, name="task-download"),
    path("tasks/<task_id>/complete.zip", download_task, {"solution": True}, name="task-download-complete"),
]
