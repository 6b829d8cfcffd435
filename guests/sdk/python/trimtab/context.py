"""What a run can do. `wit/reconciler.wit` says what each call and option means."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from componentize_py_types import Err
from wit_world.imports import cluster, http, report, types

from .errors import ApiError
from .kinds import Kind, Object

_T = TypeVar("_T")
_WIRE_NAMES = {"act_as": "as", "next": "continue"}


@dataclass(frozen=True)
class Account:
    """A ServiceAccount to act as, by default in the object's namespace."""

    name: str
    namespace: str | None = None


@dataclass(frozen=True)
class Page:
    """Part of a list. `next` is set if there is more."""

    items: list[Object]
    next: str | None


@dataclass(frozen=True)
class Response:
    """The names of headers are in lower case."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes
    trailers: list[tuple[str, str]]

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name.lower()), None)

    def json(self) -> Any:
        return json.loads(self.body)


class ListOptions(TypedDict, total=False):
    namespace: str
    all_namespaces: bool
    label_selector: str
    field_selector: str
    act_as: Account


class WriteOptions(TypedDict, total=False):
    subresource: str
    dry_run: bool
    field_manager: str
    act_as: Account


class Context:
    """The cluster as the Reconciler's ServiceAccount sees it. A refusal raises `ApiError`.

    A namespace that is left out is that of the object being reconciled. What a run reads is watched for it.
    """

    def get(
        self,
        kind: Kind,
        name: str,
        *,
        namespace: str | None = None,
        live: bool = False,
        subresource: str | None = None,
        act_as: Account | None = None,
    ) -> Object | None:
        """`None` if it does not exist."""
        options = _options(live=live, subresource=subresource, act_as=act_as)
        found = _call(cluster.get, _target(kind, name, namespace), options)
        return None if found is None else _object(found)

    def page(self, kind: Kind, limit: int, next: str | None = None, **options: Unpack[ListOptions]) -> Page:
        """Asks the server for one page, untracked."""
        page = _call(cluster.list, _kind(kind), _options(live=True, limit=limit, next=next, **options))
        return Page([_object(item) for item in page.items], page.next)

    def children(self, kind: Kind) -> list[Object]:
        """This object's children of one kind, wherever they are."""
        return [_object(item) for item in _call(cluster.children, _kind(kind), "")]

    def ensure(
        self,
        child: Object,
        *,
        update: Literal["Apply", "Never", "Recreate", "ApplyOrRecreate"] = "Apply",
        retain: bool = False,
        prunable: bool = False,
        take_from: Sequence[str] = (),
        create_only_fields: Sequence[str] | None = None,
    ) -> Object:
        """Makes a child exist as given, and returns the live object.

        `create_only_fields` are JSON pointers, such as `/spec/replicas`, to what is set only at creation.
        """
        options = _options(
            update=update, retain=retain, prunable=prunable, take_from=take_from, create_only_fields=create_only_fields
        )
        return _object(_call(cluster.ensure, json.dumps(child), options))

    def keep(self, kind: Kind, name: str, *, namespace: str | None = None) -> None:
        """Spares a child from pruning."""
        _call(cluster.keep, _target(kind, name, namespace), "")

    def apply(self, object: Object, *, force: bool = False, **options: Unpack[WriteOptions]) -> Object:
        return _object(_call(cluster.apply, json.dumps(object), _options(force=force, **options)))

    def create(self, object: Object, **options: Unpack[WriteOptions]) -> Object:
        return _object(_call(cluster.create, json.dumps(object), _options(**options)))

    def replace(self, object: Object, **options: Unpack[WriteOptions]) -> Object:
        return _object(_call(cluster.replace, json.dumps(object), _options(**options)))

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Object | Sequence[Object],
        *,
        type: Literal["Merge", "Json", "Strategic"] = "Merge",
        namespace: str | None = None,
        **options: Unpack[WriteOptions],
    ) -> Object:
        target = _target(kind, name, namespace)
        return _object(_call(cluster.patch, target, json.dumps(patch), _options(type=type, **options)))

    def delete(
        self,
        kind: Kind,
        name: str,
        *,
        namespace: str | None = None,
        uid: str | None = None,
        resource_version: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        dry_run: bool = False,
        act_as: Account | None = None,
    ) -> None:
        """One that does not exist is no error. `uid` and `resource_version` are preconditions."""
        options = _options(
            uid=uid, resource_version=resource_version, propagation=propagation, dry_run=dry_run, act_as=act_as
        )
        _call(cluster.delete, _target(kind, name, namespace), options)

    def discover(self, kind: Kind) -> Object | None:
        """Its `resource`, `namespaced`, `verbs` and `subresources`, or `None` if it is not served."""
        found = _call(cluster.discover, _kind(kind), "")
        return None if found is None else _object(found)

    def server_version(self) -> Object:
        return _object(_call(cluster.server_version))

    def take_warnings(self) -> list[str]:
        """The API server's warnings about this run's writes, since the last call."""
        return cluster.take_warnings()

    def http(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | str = b"",
        http2: bool = False,
        timeout: timedelta | None = None,
        ca: str | None = None,
        client_certificate: str | None = None,
        client_key: str | None = None,
    ) -> Response:
        """Sends one request. Any status is a response, and a redirect is not followed."""
        content = body.encode() if isinstance(body, str) else body
        options = _options(
            http2=http2,
            timeout_ms=milliseconds(timeout),
            ca=ca,
            client_certificate=client_certificate,
            client_key=client_key,
        )
        response = _call(http.send, http.Request(method, url, list((headers or {}).items()), content), options)
        return Response(response.status, response.headers, response.body, response.trailers)

    def event(self, reason: str, message: str, *, warning: bool = False, field_path: str | None = None) -> None:
        report.event(reason, message, _options(type="Warning" if warning else "Normal", field_path=field_path))

    def warn(self, message: str) -> None:
        """In a webhook, warns whoever made the request. In a run, it records a Warning Event."""
        self.event("Warning", message, warning=True)

    def log(self, level: Literal["debug", "info", "warn", "error"], message: str, fields: Object | None = None) -> None:
        report.log(report.Level[level.upper()], message, json.dumps(fields, default=str) if fields else "")

    # Last, since from here on its name hides the type.
    def list(self, kind: Kind, *, live: bool = False, **options: Unpack[ListOptions]) -> Sequence[Object]:
        """All that match, sorted by namespace and name."""
        items, token = [], None
        while True:
            page = _call(cluster.list, _kind(kind), _options(live=live, next=token, **options))
            items += [_object(item) for item in page.items]
            if (token := page.next) is None:
                return items


def milliseconds(time: timedelta | None) -> int | None:
    return None if time is None else max(0, time // timedelta(milliseconds=1))


def _call(function: Callable[..., _T], *arguments: object) -> _T:
    try:
        return function(*arguments)
    except Err as refusal:
        error: types.Error = refusal.value
        raise ApiError(error.code, error.reason, error.message, json.loads(error.details or "null")) from None


def _options(**options: object) -> str:
    def wire_name(name: str) -> str:
        first, *rest = name.split("_")
        return _WIRE_NAMES.get(name) or first + "".join(word.title() for word in rest)

    return json.dumps({wire_name(name): value for name, value in options.items() if value is not None}, default=asdict)


def _object(text: str) -> Object:
    parsed: Object = json.loads(text)
    return parsed


def _kind(kind: Kind) -> types.Kind:
    return types.Kind(kind.api_version, kind.kind)


def _target(kind: Kind, name: str, namespace: str | None) -> types.Target:
    return types.Target(_kind(kind), namespace, name)
