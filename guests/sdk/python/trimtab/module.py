"""What a guest is made of, and how a run ends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Literal, TypeAlias

from .context import Context
from .errors import Failure
from .kinds import Kind, Object

Cause: TypeAlias = Literal["Deleted", "Deselected"]

_READ = ("get", "list", "watch")


@dataclass(frozen=True)
class Outcome:
    """Make one with `converged`, `progressing` or `failed`."""

    verdict: Literal["converged", "progressing"] | Failure
    status: Object | None
    requeue_after: timedelta | None


def converged(status: Object | None = None, *, requeue_after: timedelta | None = None) -> Outcome:
    """All is as it should be. Children that this run neither ensured nor kept are pruned."""
    return Outcome("converged", status, requeue_after)


def progressing(status: Object | None = None, *, requeue_after: timedelta | None = None) -> Outcome:
    """The run is waiting for something. Nothing is pruned."""
    return Outcome("progressing", status, requeue_after)


def failed(failure: Failure, status: Object | None = None, *, requeue_after: timedelta | None = None) -> Outcome:
    """As raising `failure`, but with a status."""
    return Outcome(failure, status, requeue_after)


@dataclass(frozen=True)
class Rule:
    """Asks for `verbs` on a kind, or on one of its subresources. Any `names` limit it to those objects."""

    kind: Kind
    verbs: Sequence[str]
    subresource: str = ""
    names: Sequence[str] = ()

    def describe(self) -> Object:
        resource = f"{self.kind.plural}/{self.subresource}".rstrip("/")
        return {
            "apiGroups": [self.kind.group],
            "resources": [resource],
            "resourceNames": list(self.names),
            "verbs": list(self.verbs),
        }


@dataclass(frozen=True)
class Controller:
    """The logic for one kind, and the rights that it asks for. It always asks to watch its kind and write its status.

    `owns` are the kinds that it ensures, `reads` those that it gets or lists, and `egress` the destinations of its
    HTTP requests, such as `api.example.org:443`. `limits` has the form of a Reconciler's `spec.limits`.
    `label_selector`, such as `tier=web`, is one that objects must match whatever the Reconciler says.

    The webhooks can read and cannot write. Each refuses by raising `Failure`. `mutate` returns the object to store, and
    the last argument of that and of `validate` is the object as it was, or `None` on creation. `convert` returns the
    object at another `apiVersion`, and takes a ClusterReconciler.
    """

    name: str
    kind: Kind
    reconcile: Callable[[Context, Object], Outcome]
    _: KW_ONLY
    finalize: Callable[[Context, Object, Cause], Outcome] | None = None
    mutate: Callable[[Context, Object, Object | None], Object] | None = None
    validate: Callable[[Context, Object, Object | None], None] | None = None
    validate_delete: Callable[[Context, Object], None] | None = None
    convert: Callable[[Object, str], Object] | None = None
    owns: Sequence[Kind] = ()
    reads: Sequence[Kind] = ()
    may: Sequence[Rule] = ()
    egress: Sequence[str] = ()
    limits: Mapping[str, str] = field(default_factory=dict)
    label_selector: str = ""

    def describe(self) -> Object:
        webhooks = {
            "mutate": self.mutate,
            "validate": self.validate,
            "validateDelete": self.validate_delete,
            "convert": self.convert,
        }
        rules = [
            Rule(self.kind, (*_READ, "patch") if self.finalize else _READ),
            Rule(self.kind, ["patch"], "status"),
            # Some clusters demand this of whoever sets `blockOwnerDeletion` on a child.
            Rule(self.kind, ["update"], "finalizers"),
            *(Rule(kind, (*_READ, "create", "patch", "delete")) for kind in self.owns),
            *(Rule(kind, _READ) for kind in self.reads),
            *self.may,
        ]
        return {
            "name": self.name,
            "for": {"apiVersion": self.kind.api_version, "kind": self.kind.kind},
            "finalizes": self.finalize is not None,
            "webhooks": [name for name, webhook in webhooks.items() if webhook],
            "rules": [rule.describe() for rule in rules],
            "egress": list(self.egress),
            "limits": dict(self.limits),
            "labelSelector": self.label_selector,
        }


@dataclass(frozen=True)
class Module:
    """`name` is what `trimtab install` calls the objects that it makes. A CRD is YAML text or an object."""

    name: str
    version: str
    controllers: Sequence[Controller]
    _: KW_ONLY
    crds: Sequence[str | Object] = ()
    config_schema: Object | None = None

    def describe(self) -> Object:
        return {
            "name": self.name,
            "version": self.version,
            "crds": list(self.crds),
            "configSchema": self.config_schema,
            "controllers": [controller.describe() for controller in self.controllers],
        }
