/** The exports of a guest, for a compiled one and for a script alike. */

import { abort } from "trimtab:reconciler/report@0.1.0";

import { Context } from "./context";
import { begin } from "./engine/globals";
import { Failure } from "./errors";
import type { Live } from "./kinds";
import { type Cause, type Controller, converged, failed, type Module, type Outcome, type Rule } from "./module";

const READ = ["get", "list", "watch"];
export const WEBHOOKS = ["mutate", "validate", "validateDelete", "convert"] as const;

/** The author's function from a config to a module. */
type Build = (config: unknown) => Module;
/** Says what went wrong and where, innermost frame first. */
type Trace = (error: unknown) => string;

interface WitOutcome {
  verdict: { tag: string; val?: object };
  status: string | undefined;
  options: string;
}

export interface Hooks {
  guest: {
    describe: (config: string) => string;
    reconcile: (object: string, context: string) => WitOutcome;
    finalize: (object: string, context: string) => WitOutcome;
  };
  webhooks: {
    mutate: (object: string, old: string | null, context: string) => string;
    validate: (object: string, old: string | null, context: string) => void;
    validateDelete: (object: string, context: string) => void;
    convert: (objects: string, apiVersion: string, context: string) => string;
  };
}

/* eslint-disable @typescript-eslint/only-throw-error -- this is how the bindings take an error result */
export function hooks(build: Build, trace: Trace): Hooks {
  const describe = (config: string): string => {
    begin();
    try {
      const { controllers, ...rest } = build(JSON.parse(config));
      return JSON.stringify({ ...rest, controllers: controllers.map(describeController) });
    } catch (error) {
      throw error instanceof Failure ? error.message : trace(error);
    }
  };
  /** Anything that is thrown but a Failure ends it as a crash. */
  const call = <T>(context: string, use: (it: Controller, cause?: Cause) => T, fail: (it: Failure) => T): T => {
    begin();
    try {
      const { controller, config, cause } = JSON.parse(context) as { controller: string; config: unknown; cause?: Cause };
      const chosen = build(config).controllers.find((it) => it.name === controller);
      if (!chosen) throw new Failure("UnknownController", controller, { terminal: true });
      return use(chosen, cause);
    } catch (error) {
      if (error instanceof Failure) return fail(error);
      abort(trace(error));
      throw error;
    }
  };
  const run = (object: string, context: string): WitOutcome =>
    call(
      context,
      (it, cause) => toWit(outcomeOf(it, parse(object), cause)),
      (failure) => toWit(failed(failure)),
    );
  const webhook = <T>(context: string, use: (it: Controller) => T): T =>
    call(context, use, ({ reason, message }) => {
      throw { reason, message };
    });
  return {
    guest: { describe, reconcile: run, finalize: run },
    webhooks: {
      mutate: (object, old, context) =>
        webhook(context, (it) =>
          JSON.stringify(returned("mutate", it.mutate?.(new Context(), parse(object), old ? parse(old) : undefined))),
        ),
      validate(object, old, context) {
        webhook(context, (it) => {
          silent(() => it.validate?.(new Context(), parse(object), old ? parse(old) : undefined));
        });
      },
      validateDelete(object, context) {
        webhook(context, (it) => {
          silent(() => it.validateDelete?.(new Context(), parse(object)));
        });
      },
      convert: (objects, apiVersion, context) =>
        webhook(context, (it) =>
          JSON.stringify((JSON.parse(objects) as Live[]).map((one) => returned("convert", it.convert?.(one, apiVersion)))),
        ),
    },
  };
}
/* eslint-enable @typescript-eslint/only-throw-error */

function parse(object: string): Live {
  return JSON.parse(object) as Live;
}

function returned(name: string, result: unknown): object {
  if (typeof result === "object" && result !== null && !(result instanceof Promise)) return result;
  throw new TypeError(`${name} returned ${String(result)}; return the object, and do not be async`);
}

/** An author who returns false means to refuse. */
function silent(validate: () => unknown): void {
  const result = validate();
  if (result === undefined) return;
  throw new TypeError(`a validation returned ${JSON.stringify(result)}; throw a Failure to refuse, and do not be async`);
}

function describeController(it: Controller): object {
  if ("validate_delete" in it) throw new TypeError("nothing calls validate_delete; name it validateDelete");
  const finalizes = it.finalize !== undefined;
  const rules: Rule[] = [
    { kind: it.for, verbs: finalizes ? [...READ, "patch"] : READ },
    { kind: it.for, verbs: ["patch"], subresource: "status" },
    // Some clusters demand this of whoever sets `blockOwnerDeletion` on a child.
    { kind: it.for, verbs: ["update"], subresource: "finalizers" },
    ...(it.owns ?? []).map((kind) => ({ kind, verbs: [...READ, "create", "patch", "delete"] })),
    ...(it.reads ?? []).map((kind) => ({ kind, verbs: READ })),
    ...(it.may ?? []),
  ];
  return {
    name: it.name,
    for: { apiVersion: it.for.apiVersion, kind: it.for.kind },
    finalizes,
    webhooks: WEBHOOKS.filter((name) => it[name] !== undefined),
    // A script that leaves its kind to the Reconciler leaves its rights to the ServiceAccount.
    rules: (it.for.kind === "" ? [] : rules).map(({ kind, verbs, subresource, names }) => ({
      apiGroups: [kind.apiVersion.replace(/\/?[^/]*$/, "")],
      resources: [subresource ? `${kind.plural}/${subresource}` : kind.plural],
      resourceNames: names,
      verbs,
    })),
    egress: it.egress,
    limits: it.limits,
    labelSelector: it.labelSelector,
  };
}

function toWit(outcome: unknown): WitOutcome {
  if (outcome instanceof Promise) throw new TypeError("the controller returned a Promise; it must not be async");
  const { verdict, status, requeueAfterMs, ...rest } = (outcome ?? {}) as Partial<Outcome>;
  if (verdict !== "converged" && verdict !== "progressing" && !(verdict instanceof Failure)) {
    throw new TypeError(`the controller returned ${JSON.stringify(outcome)}; return converged() or progressing()`);
  }
  const unknown = Object.keys(rest).join(", ");
  if (unknown) throw new TypeError(`an outcome has no option ${unknown}; write converged({ status: { ${unknown} } })`);
  return {
    verdict:
      typeof verdict === "string"
        ? { tag: verdict }
        : { tag: "failed", val: { reason: verdict.reason, message: verdict.message, terminal: verdict.terminal } },
    status: status && JSON.stringify(status),
    options: JSON.stringify({ requeueAfterMs: requeueAfterMs && Math.max(0, Math.round(requeueAfterMs)) }),
  };
}

function outcomeOf(controller: Controller, object: Live, cause?: Cause): Outcome {
  if (!cause) return controller.reconcile(new Context(), object);
  return controller.finalize ? controller.finalize(new Context(), object, cause) : converged();
}
