"""Mounting of a Bokeh page on the HTTP server of a Dask scheduler."""

from collections.abc import Callable
from typing import Any, TypeAlias

from distributed import Client, Scheduler, SchedulerPlugin

from distcachalot._compat.versions import guard_private_api

DocumentBuilder: TypeAlias = Callable[[Scheduler, Any], None]


def mount_page(client: Client, route: str, build_document: DocumentBuilder) -> None:
    """Serve a page at `route` of the scheduler's dashboard, unless it is already mounted.

    The scheduler calls `build_document(scheduler, bokeh_document)` for each browser connection.
    """
    client.register_plugin(_PagePlugin(route, build_document))


class _PagePlugin(SchedulerPlugin):
    name = "distcachalot-page"
    idempotent = True

    def __init__(self, route: str, build_document: DocumentBuilder) -> None:
        self._route = route
        self._build_document = build_document

    async def start(self, scheduler: Scheduler) -> None:
        with guard_private_api("distributed"):
            from distributed.dashboard.core import BokehApplication
            from tornado.ioloop import IOLoop

            handlers = {self._route: self._handle_connection}
            application = BokehApplication(handlers, scheduler, prefix="")
            scheduler.http_application.add_application(application)
            application.initialize(IOLoop.current())
            application.start()

    def _handle_connection(self, scheduler: Scheduler, template_vars: dict, document: Any) -> None:
        self._build_document(scheduler, document)
