/** The tour in TypeScript. `src/lib.rs` is the same in Rust. */

import { ApiError, childName, ConfigMap, controller, converged, Deployment, Failure, kind, Secret } from "trimtab";
import { type Condition, type Context, type Custom, type Live, type Manifest, type Module } from "trimtab";
import { type Outcome, withCondition } from "trimtab";

type Puppet = Custom<{ panic?: string; fail?: string; sealed?: string; label: string; url: string }, { conditions?: Condition[]; seen?: object }>;
const Puppet = kind<Puppet>("test.trimtab.dev/v1", "Puppet", "puppets");

export default function module({ greeting }: { greeting?: string }): Module {
  if (!greeting) throw new Failure("InvalidConfig", "greeting must not be empty");
  const touring = controller({
    name: "tour",
    for: Puppet,
    reconcile: (cx, puppet) => tour(cx, puppet, greeting),
    finalize(cx, _, cause) {
      cx.apply(configMap("farewell", cause));
      return converged();
    },
    owns: [ConfigMap],
    may: [{ kind: ConfigMap, verbs: ["update"], names: ["scratch"] }],
    egress: ["127.0.0.1:*"],
  });
  const idle = controller({ name: "idle", for: Secret, reconcile: () => converged() });
  return { name: "tour", version: "1", controllers: [touring, idle, guard] };
}

const guard = controller({
  name: "guard",
  for: Puppet,
  reconcile: () => converged(),
  reads: [ConfigMap],
  mutate(cx, puppet, old) {
    const label = old ? old.spec.label : cx.get(ConfigMap, "usual")?.data?.text;
    return { ...puppet, spec: Object.assign({ label }, puppet.spec) };
  },
  validate(cx, { spec }, old) {
    if (spec.fail) throw new Failure("Refused", spec.fail);
    if (old) cx.warn(`it was ${old.spec.label}`);
  },
  validateDelete(_, { spec }) {
    if (spec.sealed) throw new Failure("Sealed", "it is sealed");
  },
  convert(puppet, apiVersion) {
    const { label, tag, ...rest } = (puppet as Live<{ spec: Record<string, unknown> }>).spec;
    return { ...puppet, spec: apiVersion.endsWith("v2") ? { ...rest, tag: label } : { ...rest, label: tag } };
  },
});

function configMap(name: string, text: string): Manifest {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { text } };
}

function tour(cx: Context, { metadata, spec, status }: Live<Puppet>, greeting: string): Outcome {
  if (spec.panic) throw new Error(spec.panic);
  if (spec.fail) throw new Failure("Refused", spec.fail, { terminal: true });
  const child = childName(metadata.name, "greeting");
  cx.ensure(configMap(child, greeting), { update: "Recreate" });
  if (spec.sealed) {
    const sealed = { ...configMap("sealed", spec.sealed), immutable: true };
    sealed.metadata.labels = { first: spec.label };
    cx.ensure(sealed, { update: "ApplyOrRecreate", createOnlyFields: ["/metadata/labels/first"] });
  }
  cx.keep(ConfigMap, "absent");
  const seen = status?.seen ?? plainCalls(cx, spec.url);
  const conditions = withCondition(status?.conditions, {
    type: "Ready",
    status: "True",
    reason: "Toured",
    message: "all seen",
    observedGeneration: metadata.generation,
  });
  cx.event("Toured", "all seen");
  cx.log("info", "toured", { child });
  console.log(`drew ${String(Math.random())};`);
  return converged({ status: { seen, conditions }, requeueAfterMs: 200 });
}

function code(call: () => unknown): number | undefined {
  try {
    call();
    return undefined;
  } catch (error) {
    if (error instanceof ApiError) return error.code;
    throw error;
  }
}

function plainCalls(cx: Context, url: string): object {
  cx.replace({ ...cx.create(configMap("scratch", "created")), data: { text: "replaced" } });
  const conflict = code(() => cx.apply(configMap("scratch", "applied"), { fieldManager: "other" }));
  cx.apply(configMap("scratch", "applied"), { force: true });
  cx.patch(ConfigMap, "scratch", { metadata: { labels: { tour: "yes" } } });
  cx.patch(ConfigMap, "scratch", [{ op: "remove", path: "/data" }], { type: "Json", dryRun: true });
  cx.patch(ConfigMap, "scratch", { misspelt: true }, { type: "Strategic" });
  const response = cx.http("POST", url, { headers: { "X-Note": "yes" }, body: "grüße", timeoutMs: 20_000 });
  const deleting = (uid?: string) => (): void => {
    cx.delete(ConfigMap, "scratch", { uid, propagation: "Background" });
  };
  return {
    conflict,
    warnings: cx.takeWarnings(),
    labelled: cx.list(ConfigMap, { labelSelector: "tour=yes" }).map((it) => it.data),
    byField: cx.list(ConfigMap, { fieldSelector: "metadata.name=scratch", live: true }).length,
    hasNextPage: cx.page(ConfigMap, { limit: 1 }).next !== undefined,
    children: cx.children(ConfigMap).length,
    elsewhere: code(() => cx.get(ConfigMap, "scratch", { namespace: "default" })),
    asAnother: code(() => cx.get(ConfigMap, "scratch", { as: { name: "default" } })),
    wrongUid: code(deleting("other")),
    deleted: code(deleting()) === undefined,
    afterwards: cx.get(ConfigMap, "scratch") !== undefined,
    namespaced: cx.discover(Deployment)?.namespaced,
    major: cx.serverVersion().major,
    http: [response.status, response.text()],
  };
}
