/** The exports of a guest, for a compiled one and for a script alike. */

import { abort } from "trimtab:reconciler/report@0.1.0";

import { Context } from "./context";
import { begin } from "./engine/globals";
import { Failure } from "./errors";
import type { Live } from "./kinds";
import { type Cause, type Controller, converged, failed, type Module, type Outcome, type Rule } from "./module";

const READ = ["get", "list", "watch"];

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
  describe: (config: string) => string;
  reconcile: (object: string, context: string) => WitOutcome;
  finalize: (object: string, context: string) => WitOutcome;
}

export function hooks(build: Build, trace: Trace): Hooks {
  const describe = (config: string): string => {
    begin();
    try {
      const { controllers, ...rest } = build(JSON.parse(config));
      return JSON.stringify({ ...rest, controllers: controllers.map(describeController) });
    } catch (error) {
      // eslint-disable-next-line @typescript-eslint/only-throw-error -- this is how the bindings take an error result
      throw error instanceof Failure ? error.message : trace(error);
    }
  };
  const run = (object: string, context: string): WitOutcome => {
    begin();
    try {
      return toWit(outcomeOf(build, JSON.parse(object) as Live, context));
    } catch (error) {
      abort(trace(error));
      throw error;
    }
  };
  return { describe, reconcile: run, finalize: run };
}

function describeController(it: Controller): object {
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

function outcomeOf(build: Build, object: Live, context: string): Outcome {
  const { controller, config, cause } = JSON.parse(context) as { controller: string; config: unknown; cause?: Cause };
  try {
    const chosen = build(config).controllers.find((it) => it.name === controller);
    if (!chosen) throw new Failure("UnknownController", controller, { terminal: true });
    if (!cause) return chosen.reconcile(new Context(), object);
    return chosen.finalize ? chosen.finalize(new Context(), object, cause) : converged();
  } catch (error) {
    if (error instanceof Failure) return failed(error);
    throw error;
  }
}
