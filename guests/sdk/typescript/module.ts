import type { Context } from "./context";
import type { Failure } from "./errors";
import type { Kind, Live, Manifest } from "./kinds";

/** Make one with {@link converged}, {@link progressing} or {@link failed}. */
export interface Outcome extends OutcomeOptions {
  verdict: "converged" | "progressing" | Failure;
}

export interface OutcomeOptions {
  /** The status fields that this Reconciler owns. */
  status?: object;
  /** Run again after this long, at the latest. */
  requeueAfterMs?: number;
}

/** All is as it should be. Children that this run neither ensured nor kept are pruned. */
export function converged(options: OutcomeOptions = {}): Outcome {
  return { verdict: "converged", ...options };
}

/** The run is waiting for something. Nothing is pruned. */
export function progressing(options: OutcomeOptions = {}): Outcome {
  return { verdict: "progressing", ...options };
}

/** As throwing `failure`, but with a status. */
export function failed(failure: Failure, options: OutcomeOptions = {}): Outcome {
  return { verdict: failure, ...options };
}

/** Why an object is being finalized. A deselected one lives on. */
export type Cause = "Deleted" | "Deselected";

/** Asks for `verbs` on a kind, or on one of its subresources. */
export interface Rule {
  kind: Kind;
  verbs: string[];
  subresource?: string;
  /** Limits it to these objects. */
  names?: string[];
}

/** The logic for one kind, and the rights that it asks for. It always asks to watch its kind and write its status. */
export interface Controller<Fields = object> {
  name: string;
  for: Kind<Fields>;
  reconcile(cx: Context, object: Live<Fields>): Outcome;
  /** The host keeps a finalizer on the object until this converges. */
  finalize?(cx: Context, object: Live<Fields>, cause: Cause): Outcome;
  /** Returns the object to store. `old` is undefined on creation. A webhook can read, and refuses by throwing a Failure. */
  mutate?(cx: Context, object: Live<Fields>, old: Live<Fields> | undefined): Manifest;
  /** Is asked about each creation and update. */
  validate?(cx: Context, object: Live<Fields>, old: Live<Fields> | undefined): void;
  /** Is asked about each deletion. */
  validateDelete?(cx: Context, object: Live<Fields>): void;
  /** Returns the object at another version of its kind. It takes a ClusterReconciler. */
  convert?(object: Live, apiVersion: string): Manifest;
  /** The kinds that it ensures. */
  owns?: Kind[];
  /** The kinds that it gets or lists. */
  reads?: Kind[];
  may?: Rule[];
  /** The destinations of its HTTP requests, such as `api.example.org:443`. */
  egress?: string[];
  /** One that objects must match whatever the Reconciler says, such as `tier=web`. */
  labelSelector?: string;
  /** For where the Reconciler's `spec.limits` is silent. */
  limits?: { memory?: string; cpuTime?: string; timeout?: string };
}

/** Checks that a controller's functions take the objects of its kind. */
export function controller<Fields extends object>(definition: Controller<Fields>): Controller {
  return definition;
}

export interface Module {
  /** What `trimtab install` calls the objects that it makes. */
  name: string;
  version: string;
  controllers: Controller[];
  /** Each is YAML text or an object. */
  crds?: (string | object)[];
  /** A JSON Schema, for people and tools. */
  configSchema?: object;
}
