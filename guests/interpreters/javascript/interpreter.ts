/** The JavaScript interpreter: a guest that becomes whichever script the host opens in it. */

import "./sdk/engine/globals";

import { compile, type Compiled, evaluate, WEBHOOK_NAMES } from "./compile";
import * as sdk from "./sdk";
import { begin } from "./sdk/engine/globals";
import { hooks } from "./sdk/hooks";

type Exports = Record<string, unknown>;

const SDK: Exports = { __esModule: true, ...sdk };
const imported = new Map<string, Exports>();
let opened: Compiled;
let modules: ((exports: Exports, require: typeof load) => void)[] | undefined;

function load(path: string): Exports {
  if (path === "trimtab") return SDK;
  const name = path.replace(/^\.\//, "");
  const known = imported.get(name);
  if (known) return known;
  modules ??= evaluate(opened.source) as NonNullable<typeof modules>;
  const [exports, at] = [{}, opened.modules.findIndex(([it]) => it === name)];
  if (at >= 0) {
    imported.set(name, exports);
    modules[at](exports, load);
    return exports;
  }
  const text = opened.texts.find(([it]) => it === name)?.[1];
  if (text === null) throw new Error(`cannot import ${path}: it is not UTF-8 text; save it as UTF-8`);
  if (text !== undefined) return { __esModule: true, default: name.endsWith(".json") ? JSON.parse(text) : text };
  const files = [...opened.modules, ...opened.texts].map(([it]) => `./${it}`).join(", ");
  const why = path.startsWith(".") ? "write a file's whole name" : "a script has no packages and no Node.js";
  throw new Error(`cannot import ${path}: ${why}; there are only trimtab and ${files}`);
}

function build(config: unknown): sdk.Module {
  const { entry } = opened;
  const defined = load(`./${entry}`);
  // A script of webhooks alone does not converge, which would prune what an earlier revision has made.
  const { default: main, module = main, reconcile = (): sdk.Outcome => sdk.progressing(), finalize } = defined;
  if (typeof module === "function" && module !== reconcile) return (module as typeof build)(config);
  if (Object.keys(config as object).length > 0) {
    throw new Error(`${entry} takes no config; export a function module(config) from it to take one`);
  }
  const name = entry.replace(/\.js$/, "").replaceAll("_", "-").toLowerCase();
  const webhooks = Object.fromEntries(WEBHOOK_NAMES.filter((it) => typeof defined[it] === "function").map((it) => [it, defined[it]]));
  const controller = { name, for: sdk.kind("", "", ""), reconcile, finalize, ...webhooks };
  return { name, version: "", controllers: [controller as sdk.Controller] };
}

/** Only what was evaluated is the script's. */
function trace(error: unknown): string {
  const frames = error instanceof Error ? (error.stack ?? "").matchAll(/at (.*) \(<input>:(\d+)/g) : [];
  const places = Array.from(frames, ([, name, line]) => {
    const [file, first] = opened.modules.findLast(([, first]) => first <= Number(line)) ?? [opened.entry, 1];
    return ` at ${name} (${file}:${String(Number(line) - first + 1)})`;
  });
  return (error instanceof Error ? String(error) : JSON.stringify(error)) + places.join("");
}

Promise.prototype.then = (): never => {
  throw new TypeError("every call is synchronous, and nothing runs a promise's callbacks; call them directly");
};

export const { guest, webhooks } = hooks(build, trace);

/* eslint-disable @typescript-eslint/only-throw-error -- this is how the bindings take an error result */
export const script = {
  compile(entry: string, files: [string, Uint8Array][]): string {
    begin();
    try {
      opened = compile(entry, files);
    } catch (error) {
      throw (error as Error).message;
    }
    const compiled = JSON.stringify(opened);
    let defined: Exports;
    try {
      defined = load(`./${entry}`);
    } catch (error) {
      throw trace(error);
    }
    if (!["default", "module", "reconcile", ...WEBHOOK_NAMES].some((name) => typeof defined[name] === "function")) {
      throw `${entry} defines neither reconcile(cx, object) nor module(config)`;
    }
    return compiled;
  },

  open(compiled: string): void {
    opened = JSON.parse(compiled) as Compiled;
  },
};
