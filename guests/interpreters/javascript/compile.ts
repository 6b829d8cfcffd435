/** Turns a script's ES modules into one text that the engine can evaluate. It can load no modules once it is built. */

import { transform } from "sucrase";

export interface Compiled {
  entry: string;
  /** An array of functions, one for each module. */
  source: string;
  /** For each of those, its name and its first line in `source`. */
  modules: [string, number][];
  /** The other files. */
  texts: [string, string][];
}

// So that the entry's hooks count even if it does not export them.
const HOOKS = ["reconcile", "finalize"].map((it) => `if (typeof ${it} === "function") exports.${it} ??= ${it};`).join("");

export const evaluate: (source: string) => unknown = eval;

export function compile(entry: string, files: [string, Uint8Array][]): Compiled {
  const compiled: Compiled = { entry, source: "[", modules: [], texts: [] };
  let line = 1;
  for (const [name, bytes] of files) {
    const text = new TextDecoder().decode(bytes).replaceAll("\r\n", "\n");
    if (!/\.m?js$/.test(name)) {
      compiled.texts.push([name, text]);
      continue;
    }
    const source = toFunction(name, text, name === entry ? HOOKS : "");
    compiled.modules.push([name, line]);
    compiled.source += `${source},\n`;
    line += source.split("\n").length;
  }
  return { ...compiled, source: `${compiled.source}]` };
}

/** Each line keeps its number. */
function toFunction(name: string, text: string, last: string): string {
  if (text.includes("\0")) throw new Error(`${name}:1: it is not UTF-8 text; save it as UTF-8`);
  try {
    const options = { transforms: ["imports" as const], disableESTransforms: true, keepUnusedImports: true };
    const source = `(function (exports, require) {${transform(text.replace(/^#!/, "//"), options).code}\n;${last}})`;
    evaluate(source);
    return source;
  } catch (error) {
    const { loc, message, stack = "" } = error as Error & { loc?: { line: number } };
    const line = loc?.line ?? /<input>:(\d+)/.exec(stack)?.[1] ?? 1;
    throw new Error(`${name}:${String(line)}: SyntaxError: ${message.replace(/ \(\d+:\d+\)$/, "")}`, { cause: error });
  }
}
