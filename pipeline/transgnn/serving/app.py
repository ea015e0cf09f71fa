"""The FastAPI application, for this process and for each replica of Ray Serve."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from transgnn.errors import InputError
from transgnn.live.answers import Question
from transgnn.live.propagating import TooLarge
from transgnn.serving.batching import MAX_WAITING, Batcher, Busy
from transgnn.serving.current import Current
from transgnn.serving.forms import ROUTES, Problem
from transgnn.serving.guard import TOKEN, Guard, problem

STATUSES = (400, 401, 403, 413, 422, 503)
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
VERSION = "X-Transgnn-Run"


class Service:
    def __init__(self, url: str) -> None:
        self.url, self.registry = url, prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "transgnn", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "Requests", ["route", "status"], **own)
        self.seconds = prometheus.Histogram(
            "request_seconds", "Their time", ["route"], buckets=SECONDS, **own
        )
        self._sizes = prometheus.Summary("batch_size", "Requests that were answered as one", **own)
        gauges: dict[str, tuple[str, Callable[[], float]]] = {
            "waiting": ("Requests in the queue", lambda: self.batcher.waiting),
            "switches": ("Runs that have taken over", lambda: self.current.switches),
            "nodes": ("Nodes of the run", lambda: self.current.served.live.names.count),
            "search_recall": ("The least measured recall of a search", self._recall),
        }
        for name, (meaning, value) in gauges.items():
            prometheus.Gauge(name, meaning, **own).set_function(value)
        prometheus.ProcessCollector(registry=self.registry)

    def start(self) -> None:
        self.current = Current(self.url)
        self.batcher = Batcher(self.current, self._sizes.observe)

    def stop(self) -> None:
        self.batcher.close()
        self.current.close()

    def _recall(self) -> float:
        indices = self.current.served.live.searcher.indices.values()
        return min((x.facts["recall"] for x in indices), default=1.0)

    def handler(self, route: Any, form: type) -> Callable[..., Awaitable[Response]]:
        async def handle(body: form) -> Response:  # type: ignore[valid-type]
            try:
                reply, run = await self.batcher.ask(Question(route, **vars(body)))
            except Busy:
                return problem(
                    503, f"{MAX_WAITING} requests are waiting. Try again.", retry_after="1"
                )
            except InputError as error:
                return problem(413 if isinstance(error, TooLarge) else 422, str(error))
            return JSONResponse(reply, headers={VERSION: run})

        return handle


class _Measured:
    def __init__(self, app: Any, service: Service) -> None:
        self.app, self.service = app, service

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        route, started, status = scope.get("path", "").removeprefix("/v1/"), time.monotonic(), [500]
        if route not in ROUTES:
            return await self.app(scope, receive, send)

        async def noting(message: Any) -> None:
            status[0] = message.get("status", status[0])
            await send(message)

        try:
            return await self.app(scope, receive, noting)
        finally:
            self.service.requests.labels(route, status[0]).inc()
            self.service.seconds.labels(route).observe(time.monotonic() - started)


def make_app(service: Service, is_started: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if not is_started:
            await asyncio.to_thread(service.start)
        yield
        service.stop()

    app = FastAPI(
        title="transgnn-pipeline",
        version=version("transgnn-pipeline"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        exception_handlers={RequestValidationError: _invalid, HTTPException: _refused},
    )
    problems: dict[Any, Any] = {status: {"model": Problem} for status in STATUSES}
    for route, (form, reply, summary) in ROUTES.items():
        options: dict[str, Any] = {
            "response_model": reply,
            "responses": problems,
            "summary": summary,
        }
        app.post(f"/v1/{route}", operation_id=route, **options)(service.handler(route, form))

    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(
            prometheus.generate_latest(service.registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    if token := os.environ.get(TOKEN):
        spec = app.openapi()
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for route in ROUTES:
            spec["paths"][f"/v1/{route}"]["post"]["security"] = [{"token": []}]
    app.add_middleware(Guard, token=token)
    app.add_middleware(_Measured, service=service)
    return app


async def _invalid(_: Request, error: Any) -> Response:
    first = error.errors()[0]
    place = ".".join(
        str(x)[:60] for x in first["loc"][1:3] if not isinstance(x, str) or "[" not in x
    )
    if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
        return problem(
            400, "the body is not JSON. Send some, with `Content-Type: application/json`."
        )
    return problem(422, f"{place or 'the body'}: {first['msg'].removeprefix('Value error, ')}.")


async def _refused(_: Request, error: Any) -> Response:
    return problem(error.status_code, f"{error.detail}. See /openapi.json.", **error.headers or {})
