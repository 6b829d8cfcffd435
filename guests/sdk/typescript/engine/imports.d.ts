/** The interfaces of `wit/reconciler.wit`, as QuickJS's bindings give them. An error result is thrown, as `payload`. */

declare module "trimtab:reconciler/cluster@0.1.0" {
  interface Kind {
    apiVersion: string;
    kind: string;
  }
  interface Target {
    kind: Kind;
    namespace: string | undefined;
    name: string;
  }
  export interface Error {
    code: number;
    reason: string;
    message: string;
    details: string | null;
  }
  const cluster: {
    get: (target: Target, options: string) => string | null;
    list: (kind: Kind, options: string) => { items: string[]; next: string | null };
    children: (kind: Kind, options: string) => string[];
    ensure: (child: string, options: string) => string;
    keep: (child: Target, options: string) => void;
    apply: (object: string, options: string) => string;
    create: (object: string, options: string) => string;
    replace: (object: string, options: string) => string;
    patch: (target: Target, patch: string, options: string) => string;
    delete: (target: Target, options: string) => void;
    discover: (kind: Kind, options: string) => string | null;
    serverVersion: () => string;
    takeWarnings: () => string[];
  };
  export default cluster;
}

declare module "trimtab:reconciler/http@0.1.0" {
  type Headers = [string, string][];
  function send(
    request: { method: string; url: string; headers: Headers; body: Uint8Array },
    options: string,
  ): { status: number; headers: Headers; body: Uint8Array; trailers: Headers };
}

declare module "trimtab:reconciler/report@0.1.0" {
  type Level = "debug" | "info" | "warn" | "error";
  function log(level: Level, message: string, fields: string): void;
  function event(reason: string, message: string, options: string): void;
  function abort(message: string): void;
}

declare module "wasi:random/random@0.2.0" {
  function getRandomBytes(length: bigint): Uint8Array;
}

// These two are fetched by the first build, and an editor must do without them until then.
declare module "@ungap/structured-clone" {
  const structuredClone: unknown;
  export default structuredClone;
}

declare module "whatwg-url-minimum" {
  const URL: unknown;
  const URLSearchParams: unknown;
}
