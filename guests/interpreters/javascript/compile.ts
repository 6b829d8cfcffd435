/** Turns a script's ES modules into one text that the engine can evaluate. It can load no modules once it is built. */

import { transform } from "sucrase";

import * as sdk from "./sdk";
import { WEBHOOKS } from "./sdk/hooks";

export interface Compiled {
  entry: string;
  /** An array of functions, one for each module. */
  source: string;
  /** For each of those, its name and its first line in `source`. */
  modules: [string, number][];
  /** The other files, with null for one that is not text. */
  texts: [string, string | null][];
}

/** With Python's spelling, for the SDK to refuse. */
export const WEBHOOK_NAMES = [...WEBHOOKS, "validate_delete"];

// So that the entry's hooks count even if it does not export them.
const HOOKS = ["module", "reconcile", "finalize", ...WEBHOOK_NAMES]
  .map((it) => `if (typeof ${it} === "function") exports.${it} ??= ${it};`)
  .join("");

export const evaluate: (source: string) => unknown = eval;

export function compile(entry: string, files: [string, Uint8Array][]): Compiled {
  const compiled: Compiled = { entry, source: "[", modules: [], texts: [] };
  let line = 1;
  for (const [name, bytes] of files) {
    const text = decode(bytes);
    if (!/\.m?js$/.test(name)) {
      compiled.texts.push([name, text]);
      continue;
    }
    if (text === null) throw new Error(`${name}:1: it is not UTF-8 text; save it as UTF-8`);
    const source = toFunction(name, text, name === entry ? HOOKS : "");
    compiled.modules.push([name, line]);
    compiled.source += `${source},\n`;
    line += source.split("\n").length;
  }
  return { ...compiled, source: `${compiled.source}]` };
}

function decode(bytes: Uint8Array): string | null {
  try {
    return bytes.includes(0) ? null : new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
  } catch {
    return null;
  }
}

/** Each line keeps its number. */
function toFunction(name: string, text: string, last: string): string {
  const source = placing(name, () => {
    const options = { transforms: ["imports" as const], disableESTransforms: true, keepUnusedImports: true };
    return `(function (exports, require) {${transform(text.replace(/^#!/, "//"), options).code}\n;${last}})`;
  });
  placing(name, () => evaluate(source));
  // Nothing would run a promise's work, so the children that it ensures would be pruned. In a string or a comment, the
  // word is replaced without harm.
  const unparsable = source.replace(/(?<![.\w$])async(?= +[\w$*]| *\()/g, "a a a");
  placing(name, () => evaluate(unparsable), "every call is synchronous; take out `async` and `await`");
  // The transform leaves an unknown name to fail only where it is used.
  for (const { 1: names, index } of text.matchAll(/^import\s*\{([\w$,\s]*)\}\s*from\s*["']trimtab["']/gm)) {
    const unknown = names.match(/(?<=^|,)\s*[\w$]+/g)?.find((it) => !(it.trim() in sdk));
    const line = text.slice(0, index).split("\n").length;
    if (unknown) throw new Error(`${name}:${String(line)}: trimtab has no ${unknown.trim()}`);
  }
  return source;
}

/** Gives the syntax error of `parse` its place. */
function placing<T>(name: string, parse: () => T, why?: string): T {
  try {
    return parse();
  } catch (error) {
    const { loc, message, stack = "" } = error as Error & { loc?: { line: number } };
    const line = String(loc?.line ?? /<input>:(\d+)/.exec(stack)?.[1] ?? 1);
    throw new Error(`${name}:${line}: ${why ?? `SyntaxError: ${message.replace(/ \(\d+:\d+\)$/, "")}`}`, { cause: error });
  }
}
