import cluster, { type Error as Refusal } from "trimtab:reconciler/cluster@0.1.0";
import * as http from "trimtab:reconciler/http@0.1.0";
import * as report from "trimtab:reconciler/report@0.1.0";

import { ApiError } from "./errors";
import type { Kind, Live, Manifest } from "./kinds";

interface Placed {
  /** By default that of the object being reconciled. */
  namespace?: string;
}

interface Acting {
  /** Another ServiceAccount to act as. A read is then live. */
  as?: { name: string; namespace?: string };
}

export interface GetOptions extends Placed, Acting {
  /** Ask the server, untracked. */
  live?: boolean;
  subresource?: string;
}

export interface ListOptions extends Placed, Acting {
  allNamespaces?: boolean;
  labelSelector?: string;
  fieldSelector?: string;
  live?: boolean;
}

export interface EnsureOptions {
  update?: "Apply" | "Never" | "Recreate" | "ApplyOrRecreate";
  /** The child outlives its parent. */
  retain?: boolean;
  /** Lets it be pruned or recreated although data goes with it, as with a PersistentVolumeClaim. */
  prunable?: boolean;
  /** Other objects, whose child it may have been. */
  takeFrom?: string[];
  /** JSON pointers, such as `/spec/replicas`, to what is set only at creation. */
  createOnlyFields?: string[];
}

export interface WriteOptions extends Acting {
  subresource?: string;
  dryRun?: boolean;
  /** A suffix to the Reconciler's own. */
  fieldManager?: string;
}

export interface PatchOptions extends Placed, WriteOptions {
  type?: "Merge" | "Json" | "Strategic";
}

export interface DeleteOptions extends Placed, Acting {
  /** A precondition. */
  uid?: string;
  /** A precondition. */
  resourceVersion?: string;
  propagation?: "Background" | "Foreground" | "Orphan";
  dryRun?: boolean;
}

export interface HttpOptions {
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** Speak HTTP/2 alone, even without TLS. */
  http2?: boolean;
  timeoutMs?: number;
  /** These three are PEM. */
  ca?: string;
  clientCertificate?: string;
  clientKey?: string;
}

export interface HttpResponse {
  status: number;
  /** With their names in lower case. */
  headers: [string, string][];
  body: Uint8Array;
  trailers: [string, string][];
  text(): string;
  json(): unknown;
}

export interface Page<Fields> {
  items: Live<Fields>[];
  /** Set if there is more. */
  next?: string;
}

export interface Discovered {
  resource: string;
  namespaced: boolean;
  verbs: string[];
  subresources: string[];
}

/**
 * The cluster as the Reconciler's ServiceAccount sees it. A refusal throws {@link ApiError}.
 *
 * What a run reads is watched for it. `wit/reconciler.wit` says what each call and option means.
 */
export class Context {
  /** `undefined` if it does not exist. */
  get<Fields>(kind: Kind<Fields>, name: string, { namespace, ...options }: GetOptions = {}): Live<Fields> | undefined {
    const found = call(() => cluster.get({ kind, namespace, name }, JSON.stringify(options)));
    return found === null ? undefined : live(found);
  }

  /** All that match, sorted by namespace and name. */
  list<Fields>(kind: Kind<Fields>, options: ListOptions = {}): Live<Fields>[] {
    let page = pageOf(kind, options);
    const all = page.items;
    while (page.next !== undefined) {
      page = pageOf(kind, { ...options, continue: page.next });
      all.push(...page.items);
    }
    return all;
  }

  /** Asks the server for one page, untracked. */
  page<Fields>(kind: Kind<Fields>, options: ListOptions & { limit: number; continue?: string }): Page<Fields> {
    return pageOf(kind, { ...options, live: true });
  }

  /** This object's children of one kind, wherever they are. */
  children<Fields>(kind: Kind<Fields>): Live<Fields>[] {
    return call(() => cluster.children(kind, "")).map(live<Fields>);
  }

  /** Makes a child exist as given, and returns the live object. */
  ensure<Fields = object>(child: Manifest, options: EnsureOptions = {}): Live<Fields> {
    return live(call(() => cluster.ensure(JSON.stringify(child), JSON.stringify(options))));
  }

  /** Spares a child from pruning. */
  keep(kind: Kind, name: string, { namespace }: Placed = {}): void {
    call(() => {
      cluster.keep({ kind, namespace, name }, "");
    });
  }

  apply<Fields = object>(object: Manifest, options: WriteOptions & { force?: boolean } = {}): Live<Fields> {
    return live(call(() => cluster.apply(JSON.stringify(object), JSON.stringify(options))));
  }

  create<Fields = object>(object: Manifest, options: WriteOptions = {}): Live<Fields> {
    return live(call(() => cluster.create(JSON.stringify(object), JSON.stringify(options))));
  }

  replace<Fields = object>(object: Manifest, options: WriteOptions = {}): Live<Fields> {
    return live(call(() => cluster.replace(JSON.stringify(object), JSON.stringify(options))));
  }

  patch<Fields>(kind: Kind<Fields>, name: string, patch: object, options: PatchOptions = {}): Live<Fields> {
    const { namespace, ...rest } = options;
    return live(call(() => cluster.patch({ kind, namespace, name }, JSON.stringify(patch), JSON.stringify(rest))));
  }

  /** One that does not exist is no error. */
  delete(kind: Kind, name: string, { namespace, ...options }: DeleteOptions = {}): void {
    call(() => {
      cluster.delete({ kind, namespace, name }, JSON.stringify(options));
    });
  }

  /** `undefined` if the kind is not served. */
  discover(kind: Kind): Discovered | undefined {
    const found = call(() => cluster.discover(kind, ""));
    return found === null ? undefined : (JSON.parse(found) as Discovered);
  }

  serverVersion(): Record<string, string> {
    return JSON.parse(call(cluster.serverVersion)) as Record<string, string>;
  }

  /** The API server's warnings about this run's writes, since the last call. */
  takeWarnings(): string[] {
    return cluster.takeWarnings();
  }

  /** Sends one request. Any status is a response, and a redirect is not followed. */
  http(method: string, url: string, { headers = {}, body = "", ...options }: HttpOptions = {}): HttpResponse {
    const bytes = typeof body === "string" ? new TextEncoder().encode(body) : body;
    const request = { method, url, headers: Object.entries(headers), body: bytes };
    const response = call(() => http.send(request, JSON.stringify(options)));
    const text = (): string => new TextDecoder().decode(response.body);
    return { ...response, text, json: (): unknown => JSON.parse(text()) };
  }

  event(reason: string, message: string, options: { type?: "Normal" | "Warning"; fieldPath?: string } = {}): void {
    report.event(reason, message, JSON.stringify(options));
  }

  /** In a webhook, warns whoever made the request. In a run, it records a Warning Event. */
  warn(message: string): void {
    this.event("Warning", message, { type: "Warning" });
  }

  log(level: "debug" | "info" | "warn" | "error", message: string, fields?: object): void {
    report.log(level, message, fields ? JSON.stringify(fields) : "");
  }
}

function live<Fields>(json: string): Live<Fields> {
  return JSON.parse(json) as Live<Fields>;
}

function pageOf<Fields>(kind: Kind<Fields>, options: ListOptions & { continue?: string }): Page<Fields> {
  const { items, next } = call(() => cluster.list(kind, JSON.stringify(options)));
  return { items: items.map(live<Fields>), next: next ?? undefined };
}

function call<T>(send: () => T): T {
  try {
    return send();
  } catch (error) {
    const refusal = (error as { payload?: Refusal }).payload;
    if (refusal === undefined) throw error;
    throw new ApiError(refusal.code, refusal.reason, refusal.message, JSON.parse(refusal.details ?? "null"));
  }
}
