import type { Heap } from '../heap/heap.js';
import { SHORT_VALUE } from '../heap/scratch.js';
import { OR } from './page.js';
import { paint } from './page-paint.js';

/** Takes the one page of a short result as `ValueBuilder` would, and paints it as an inline value in a scratch area. */
export class ShortBuilder {
  private readonly words: number;

  constructor(
    private readonly heap: Heap,
    lengthBytes: number,
  ) {
    const { i32 } = heap.home;
    this.words = (lengthBytes + 3) >> 2;
    i32[SHORT_VALUE] = lengthBytes;
    for (let i = 1; i <= this.words; i++) i32[SHORT_VALUE + i] = 0;
  }

  add(_page: number, meta: number, data: number): void {
    paint(this.heap.home, OR, SHORT_VALUE + 1, this.words, meta, data);
  }

  addCombined(page: number, keep: number, metaA: number, dataA: number, metaB: number, dataB: number): void {
    this.add(page, metaA, dataA);
    paint(this.heap.home, keep, SHORT_VALUE + 1, this.words, metaB, dataB);
  }

  finish(): number {
    return SHORT_VALUE;
  }

  abandon(): void {}
}
