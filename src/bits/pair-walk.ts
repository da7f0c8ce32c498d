import type { Heap } from '../heap/heap.js';
import { ADDRESSES } from '../heap/scratch.js';
import { pageInSlot } from './directory.js';
import { SLOT_META, VALUE_ROOT } from './layout.js';
import { isSlowToCombine, warmPage } from './loose-pages.js';
import { dataInSlot } from './page.js';
import type { Walk } from './page-walk.js';

const PAIRS = 1024;

/** The walk for two sparse values. Most set operations come to this, so a kernel pairs their pages. */
export class PairWalk implements Walk {
  page = -1;
  metaA = 0;
  dataA = 0;
  metaB = 0;
  dataB = 0;
  /** How many pairs of slots the kernel last listed, and how many of those have been walked. */
  private listed = PAIRS;
  private walked = PAIRS;

  constructor(
    private readonly heap: Heap,
    readonly keep: number,
    private readonly valueA: number,
    private readonly valueB: number,
  ) {}

  next(): boolean {
    const { heap } = this;
    const { home } = heap;
    if (this.walked === PAIRS) {
      const rootA = home.i32[this.valueA + VALUE_ROOT];
      const rootB = home.i32[this.valueB + VALUE_ROOT];
      this.listed = home.kernels.listSlotPairs(this.keep, ADDRESSES, rootA, rootB, this.page + 1, PAIRS);
      this.walked = 0;
    }
    if (this.walked === this.listed) return false;
    const slotA = home.i32[ADDRESSES + this.walked * 2];
    const slotB = home.i32[ADDRESSES + this.walked++ * 2 + 1];
    this.page = pageInSlot(home, slotA);
    this.load(slotA, slotB);
    const warmsA = isSlowToCombine(heap, this.metaA, this.dataA, this.metaB);
    const warmsB = isSlowToCombine(heap, this.metaB, this.dataB, this.metaA);
    if (warmsA) warmPage(heap, this.valueA, this.page);
    if (warmsB) warmPage(heap, this.valueB, this.page);
    if (warmsA || warmsB) this.load(slotA, slotB);
    return true;
  }

  /** Slot 0 reads as an empty page. */
  private load(slotA: number, slotB: number): void {
    const { i32 } = this.heap.home;
    this.metaA = i32[slotA + SLOT_META];
    this.dataA = dataInSlot(i32, slotA);
    this.metaB = i32[slotB + SLOT_META];
    this.dataB = dataInSlot(i32, slotB);
  }
}
