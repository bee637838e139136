"""Where a request's work is done, so that the event loop never waits and writers never crowd out readers.

FastAPI would parse every body on the event loop, and run every plain function in one pool of threads.
"""

import contextlib
import inspect
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, get_type_hints

import anyio
import pydantic
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from dayzero.errors import InputError, StoreError
from dayzero.server import limits

WRITERS = 4
"""Writes under way at once. The store takes one at a time, and the others get ready meanwhile."""
QUEUE_SECONDS = 30
_SMALL_BODY = 2**17  # bytes, parsed in about a millisecond
_SHOWN_PROBLEMS = 5


class ReadRoute(APIRoute):
    """A plain endpoint runs on a thread, and an `async` one on the event loop. A large body is parsed on a thread.

    An endpoint takes its path's parameters as text, and its JSON as `body`.
    """

    def get_route_handler(self) -> Callable[[Request], Any]:
        body_type = get_type_hints(self.endpoint).get("body")
        schema = pydantic.TypeAdapter(body_type) if body_type else None
        is_async = inspect.iscoroutinefunction(self.endpoint)

        async def handle(request: Request) -> Response:
            content = await request.body()
            async with self.admission(request), contextlib.AsyncExitStack() as turn:
                arguments = dict(request.path_params)
                if schema and len(content) <= _SMALL_BODY:
                    arguments["body"] = _parsed(content, schema)
                elif schema:
                    arguments["body"] = await run_in_threadpool(_parsed, content, schema)
                if arguments.get("body", {}).get("show"):  # a list that logs itself is a write
                    await turn.enter_async_context(_turn_to_write(request))
                if is_async:
                    return _response(await self.endpoint(**arguments))
                return _response(await run_in_threadpool(self.endpoint, **arguments))

        return handle

    def admission(self, request: Request) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()


class WriteRoute(ReadRoute):
    """A write waits its turn without a thread, and before its body is parsed."""

    def admission(self, request: Request) -> contextlib.AbstractAsyncContextManager[None]:
        return _turn_to_write(request)


@contextlib.asynccontextmanager
async def _turn_to_write(request: Request) -> AsyncIterator[None]:
    turns: anyio.Semaphore = request.app.state.write_turns
    try:
        with anyio.fail_after(QUEUE_SECONDS):
            await turns.acquire()
    except TimeoutError:
        raise StoreError(f"A write waited {QUEUE_SECONDS} s for its turn at the store.") from None
    try:
        yield
    finally:
        turns.release()


def _response(result: Any) -> Response:
    if isinstance(result, Response):
        return result
    if result is None:
        return Response(status_code=204)
    return Response(to_json(result, inf_nan_mode="null"), media_type="application/json")


def _parsed(content: bytes, schema: pydantic.TypeAdapter[Any]) -> Any:
    try:
        return schema.validate_python(_decoded(content))
    except pydantic.ValidationError as error:
        # Without the input, which may be huge or not fit for JSON.
        problems = error.errors(include_url=False, include_context=False, include_input=False)
        shown = [problem | {"loc": ["body", *problem["loc"]]} for problem in problems[:_SHOWN_PROBLEMS]]
        raise RequestValidationError(shown) from None


def _decoded(content: bytes) -> Any:
    if content.count(b"[") + content.count(b"{") > limits.BRACKETS:
        raise InputError(f"The body has over {limits.BRACKETS:,} lists and objects. Send smaller batches.")
    try:
        return json.loads(content, object_hook=_within_limit)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"The body is nested too deeply. Rows may be nested {limits.DEPTH} deep.") from None
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}.") from None


def _within_limit(fields: dict[str, Any]) -> dict[str, Any]:
    """Called for each object, which also lets other threads run while a large body is parsed."""
    if len(fields) > limits.COLUMNS:
        raise InputError(f"An object has {len(fields):,} fields, and the limit is {limits.COLUMNS}.")
    return fields
