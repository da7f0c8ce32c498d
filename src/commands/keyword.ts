/** Four bytes of a text from `start` on, zero-padded, each mapped by `byteOf`. */
function wordOf(text: string, start: number, byteOf: (character: string) => number): number {
  return [...text.slice(start, start + 4)].reduce((word, character, i) => word | (byteOf(character) << (i * 8)), 0);
}

const codeOf = (character: string): number => character.charCodeAt(0);
/** The bits that must agree: all but the one that tells a letter's case. */
const maskOf = (character: string): number => (character >= 'a' && character <= 'z' ? 0xdf : 0xff);

/** A word to recognise in any case, prepared for comparing four bytes at a time. */
export class Keyword {
  readonly length: number;
  private readonly head: number;
  private readonly headMask: number;
  private readonly tail: number;
  private readonly tailMask: number;
  /** What comes after the first eight bytes. */
  private readonly rest: Keyword | null;

  constructor(lowerCase: string) {
    this.length = lowerCase.length;
    this.head = wordOf(lowerCase, 0, codeOf);
    this.headMask = wordOf(lowerCase, 0, maskOf);
    this.tail = wordOf(lowerCase, 4, codeOf);
    this.tailMask = wordOf(lowerCase, 4, maskOf);
    this.rest = lowerCase.length > 8 ? new Keyword(lowerCase.slice(8)) : null;
  }

  /** True if the bytes from `start` on begin with it. */
  isAt(view: DataView, start: number): boolean {
    return (
      ((view.getInt32(start, true) ^ this.head) & this.headMask) === 0 &&
      (this.length <= 4 || ((view.getInt32(start + 4, true) ^ this.tail) & this.tailMask) === 0) &&
      (this.rest === null || this.rest.isAt(view, start + 8))
    );
  }
}

const keywords = new Map<string, Keyword>();

/** For words that the source spells out, never for a client's. */
export function keyword(lowerCase: string): Keyword {
  let found = keywords.get(lowerCase);
  if (found === undefined) {
    found = new Keyword(lowerCase);
    keywords.set(lowerCase, found);
  }
  return found;
}
