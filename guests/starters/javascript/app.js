import { ConfigMap, converged, kind } from "trimtab";

import crd from "./crd.yaml";

const Greeting = kind("__NAME__.example.org/v1", "Greeting", "greetings");

/**
 * @param {object} config
 * @returns {import("trimtab").Module}
 */
export default function module(config) {
  const keys = Object.keys(config);
  if (keys.length > 0) throw new Error(`unknown field ${keys.join(", ")}; this guest takes no config`);
  const greetings = { name: "greeting", for: Greeting, reconcile, owns: [ConfigMap] };
  return { name: "__NAME__", version: "0.1.0", crds: [crd], controllers: [greetings] };
}

/**
 * Says what should exist. The host writes what differs, and deletes children that are no longer ensured.
 *
 * @param {import("trimtab").Context} cx
 * @param {import("trimtab").Live<{ spec: { who: string } }>} greeting
 */
function reconcile(cx, greeting) {
  cx.ensure({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: greeting.metadata.name },
    data: { message: `Hello, ${greeting.spec.who}!` },
  });
  return converged({ status: { observedGeneration: greeting.metadata.generation } });
}
