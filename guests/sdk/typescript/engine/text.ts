/** `TextEncoder` and `TextDecoder` for UTF-8. They lean on the engine's URI functions, since a loop over bytes is slow. */
/* eslint-disable @typescript-eslint/no-deprecated -- `escape` and `unescape` take a byte for a character */

const TAIL = "[\\x80-\\xbf]";
const FIRST_OF_THREE = `(?:\\xe0[\\xa0-\\xbf]|[\\xe1-\\xec\\xee\\xef]${TAIL}|\\xed[\\x80-\\x9f])`;
const FIRST_OF_FOUR = `(?:\\xf0[\\x90-\\xbf]|[\\xf1-\\xf3]${TAIL}|\\xf4[\\x80-\\x8f])`;
const WHOLE = `[\\xc2-\\xdf]${TAIL}|${FIRST_OF_THREE}${TAIL}|${FIRST_OF_FOUR}${TAIL}{2}`;
const BEGUN = `${FIRST_OF_FOUR}${TAIL}?|${FIRST_OF_THREE}`;
const SEQUENCE = new RegExp(`(${WHOLE})|${BEGUN}|[^\x00-\x7f]`, "g");
const UNFINISHED = new RegExp(`(?:${BEGUN}|[\\xc2-\\xf4])$`);
const CHUNK = 8192;

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    const bytes = unescape(encodeURIComponent(text.replace(/\p{Surrogate}/gu, "\ufffd")));
    return (Uint8Array as unknown as { fromBase64: (text: string) => Uint8Array }).fromBase64(btoa(bytes));
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #pending = "";
  #isAtStart = true;

  constructor(label = "utf-8", options: TextDecoderOptions = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`TextDecoder reads only UTF-8 here, not ${label}`);
    this.fatal = options.fatal ?? false;
    this.ignoreBOM = options.ignoreBOM ?? false;
  }

  decode(input: ArrayBuffer | ArrayBufferView = new Uint8Array(), { stream = false } = {}): string {
    const view = ArrayBuffer.isView(input) ? input : new Uint8Array(input);
    const all = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
    let bytes = this.#pending;
    for (let at = 0; at < all.length; at += CHUNK) {
      bytes += Reflect.apply(String.fromCharCode, null, all.subarray(at, at + CHUNK)) as string;
    }
    this.#pending = stream ? (UNFINISHED.exec(bytes.slice(-3))?.[0] ?? "") : "";
    const text = this.#toText(bytes.slice(0, bytes.length - this.#pending.length));
    const hasMark = this.#isAtStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#isAtStart = !stream || (this.#isAtStart && text === "");
    return hasMark ? text.slice(1) : text;
  }

  #toText(bytes: string): string {
    try {
      return decodeURIComponent(escape(bytes));
    } catch {
      if (this.fatal) throw new TypeError("the bytes are not UTF-8");
      return decodeURIComponent(escape(bytes.replace(SEQUENCE, (_, whole?: string) => whole ?? "\xef\xbf\xbd")));
    }
  }
}
