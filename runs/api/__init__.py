"""The API's endpoints for scans, runs and tasks. `theoremsmith_site.api` adds authentication and errors."""

from ninja import Router

from runs.api import jobs, runs, tasks

router = Router()
router.add_router("", runs.router, tags=["runs"])
router.add_router("", tasks.router, tags=["tasks"])
router.add_router("", jobs.router, tags=["jobs"])
