import type { Arena } from '../heap/arena.js';
import { ADDRESSES } from '../heap/scratch.js';
import { pageInSlot } from './directory.js';
import { SLOT_META, VALUE_ROOT } from './layout.js';
import { AND, dataInSlot } from './page.js';
import type { Walk } from './page-walk.js';

const PAIRS = 1024;

/** Walks the pages that two sparse values both have. Every count of two keys comes to this, so a kernel finds them. */
export class CommonPageWalk implements Walk {
  page = -1;
  readonly keep = AND;
  metaA = 0;
  dataA = 0;
  metaB = 0;
  dataB = 0;
  /** How many pairs of slots the kernel last listed, and how many of those have been walked. */
  private listed = PAIRS;
  private walked = PAIRS;

  constructor(
    private readonly home: Arena,
    private readonly valueA: number,
    private readonly valueB: number,
  ) {}

  next(): boolean {
    const { i32, kernels } = this.home;
    if (this.walked === PAIRS) {
      const rootA = i32[this.valueA + VALUE_ROOT];
      const rootB = i32[this.valueB + VALUE_ROOT];
      this.listed =
        rootA === 0 || rootB === 0 ? 0 : kernels.listCommonSlots(ADDRESSES, rootA, rootB, this.page + 1, PAIRS);
      this.walked = 0;
    }
    if (this.walked === this.listed) return false;
    const slotA = i32[ADDRESSES + this.walked * 2];
    const slotB = i32[ADDRESSES + this.walked++ * 2 + 1];
    this.page = pageInSlot(this.home, slotA);
    this.metaA = i32[slotA + SLOT_META];
    this.dataA = dataInSlot(i32, slotA);
    this.metaB = i32[slotB + SLOT_META];
    this.dataB = dataInSlot(i32, slotB);
    return true;
  }
}
