/** The exports of a guest, which call the default export of its `src/main.ts`. */

import module from "trimtab:main";
import type * as wit from "trimtab:reconciler/guest@0.1.0";
import { abort } from "trimtab:reconciler/report@0.1.0";

import { Context } from "./context";
import { Failure } from "./errors";
import type { Live } from "./kinds";
import { type Cause, type Controller, converged, failed, type Outcome, type Rule } from "./module";

const READ = ["get", "list", "watch"];

// The guest's own type of config is its business.
const build = module as (config: unknown) => ReturnType<typeof module>;

export const guest: typeof wit = { describe, reconcile: run, finalize: run };

function describe(config: string): string {
  try {
    const { controllers, ...rest } = build(JSON.parse(config));
    return JSON.stringify({ ...rest, controllers: controllers.map(describeController) });
  } catch (error) {
    // eslint-disable-next-line @typescript-eslint/only-throw-error -- this is how the bindings take an error result
    throw error instanceof Failure ? error.message : trace(error);
  }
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
    rules: rules.map(({ kind, verbs, subresource, names }) => ({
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

function run(object: string, context: string): wit.Outcome {
  try {
    const { verdict, status, requeueAfterMs } = outcomeOf(JSON.parse(object) as Live, context);
    return {
      verdict:
        typeof verdict === "string"
          ? { tag: verdict }
          : { tag: "failed", val: { reason: verdict.reason, message: verdict.message, terminal: verdict.terminal } },
      status: status && JSON.stringify(status),
      options: JSON.stringify({ requeueAfterMs: requeueAfterMs && Math.max(0, Math.round(requeueAfterMs)) }),
    };
  } catch (error) {
    abort(trace(error));
    throw error;
  }
}

function outcomeOf(object: Live, context: string): Outcome {
  const { controller, config, cause } = JSON.parse(context) as { controller: string; config: unknown; cause?: Cause };
  try {
    const chosen = build(config).controllers.find((it) => it.name === controller);
    if (!chosen) throw new Failure("UnknownController", controller, { terminal: true });
    if (!cause) return chosen.reconcile(new Context(), object);
    return chosen.finalize?.(new Context(), object, cause) ?? converged();
  } catch (error) {
    if (error instanceof Failure) return failed(error);
    throw error;
  }
}

function trace(error: unknown): string {
  const frames = error instanceof Error ? (error.stack ?? "").split("\n").filter(Boolean) : [];
  return String(error) + frames.map((frame) => ` at ${frame.replace(/@(?:.*\/)?(.*)/, " ($1)")}`).join("");
}
