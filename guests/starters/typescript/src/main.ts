import { ConfigMap, type Context, controller, converged, type Custom, kind } from "trimtab";
import type { Live, Module, Outcome } from "trimtab";

import crd from "../crd.yaml";

type Greeting = Custom<{ who: string }>;
const Greeting = kind<Greeting>("__NAME__.example.org/v1", "Greeting", "greetings");

export default function module(config: object): Module {
  const keys = Object.keys(config);
  if (keys.length > 0) throw new Error(`unknown field ${keys.join(", ")}; this guest takes no config`);
  const greetings = controller({ name: "greeting", for: Greeting, reconcile, owns: [ConfigMap] });
  return { name: "__NAME__", version: "0.1.0", crds: [crd], controllers: [greetings] };
}

/** Says what should exist. The host writes what differs, and deletes children that are no longer ensured. */
function reconcile(cx: Context, greeting: Live<Greeting>): Outcome {
  cx.ensure({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: greeting.metadata.name },
    data: { message: `Hello, ${greeting.spec.who}!` },
  });
  return converged({ status: { observedGeneration: greeting.metadata.generation } });
}
