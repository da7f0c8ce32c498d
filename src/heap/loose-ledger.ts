const HEAT_SHIFT = 13;

/** Which pages are loose, and which are busy enough to be; see `bits/loose-pages.ts`. */
export class LooseLedger {
  /** For each value, the numbers of its loose pages. A listed page may since have been replaced or removed. */
  readonly pagesOf = new Map<number, number[]>();
  /** How many pages are listed, here or by a builder that has yet to hand its list over. */
  count = 0;
  /** While true, pages are packed and none is loosened. */
  isDraining = false;
  usesUntilSample = 1;
  /** Busy pages that found no room since the last draining. */
  turnedAway = 0;
  /** Each counter has a hash in its top 24 bits. A newcomer takes it over, so only what comes back soon adds up. */
  private readonly heat = new Int32Array(1 << HEAT_SHIFT);

  add(value: number, page: number): void {
    const pages = this.pagesOf.get(value) ?? [];
    if (pages.includes(page)) return;
    pages.push(page);
    this.pagesOf.set(value, pages);
    this.count++;
  }

  forget(value: number): void {
    const pages = this.count === 0 ? undefined : this.pagesOf.get(value);
    if (pages === undefined) return;
    this.count -= pages.length;
    this.pagesOf.delete(value);
  }

  /** Counts a use of a part of a value. Returns how many it has had lately, modulo 256. */
  warm(value: number, part: number): number {
    const hash = Math.imul((Math.imul(value, 0x2c1b3c6d) + part) | 0, 0x9e3779b1) & ~0xff;
    const index = hash >>> (32 - HEAT_SHIFT);
    const counter = this.heat[index];
    const uses = (counter & ~0xff) === hash ? (counter + 1) & 0xff : 1;
    this.heat[index] = hash | uses;
    return uses;
  }

  endDraining(): void {
    this.isDraining = false;
    this.turnedAway = 0;
    this.heat.fill(0);
  }
}
