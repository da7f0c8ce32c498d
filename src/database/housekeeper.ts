import { drainLoosePages } from '../bits/packing.js';
import type { Engine } from '../commands/engine.js';
import { PACKING_INTERVAL_MS } from '../limits.js';

const TICK_MILLISECONDS = 100;
// About a millisecond's work each.
const EXPIRIES_PER_SLICE = 2000;
const PACKED_PAGES_PER_SLICE = 128;

/** Expires keys, packs loose pages and lets the journal sync and compact, in short slices. Its timer keeps no process alive. */
export class Housekeeper {
  /** Is called after each slice. */
  afterSlice: () => void = () => {};
  /** While this says so, slices are a millisecond apart, which leaves the processor and the disk to others. */
  mustGiveWay: () => boolean = () => false;
  private readonly engine: Engine;
  private readonly timer: NodeJS.Timeout;
  private ticks = 0;
  private isSliceDue = false;
  private isStopped = false;

  constructor(engine: Engine) {
    this.engine = engine;
    // A database in memory that nobody closed can be collected. One on disk must go on syncing.
    this.timer = startTimer(engine.journal === null ? new WeakRef(this) : { deref: () => this });
  }

  tick(): void {
    const { journal, store } = this.engine;
    journal?.tick();
    if (++this.ticks % (PACKING_INTERVAL_MS / TICK_MILLISECONDS) === 0) store.heap.loose.isDraining = true;
    this.wake();
  }

  /** Asks for a slice soon. */
  wake(): void {
    if (this.isSliceDue) return;
    this.isSliceDue = true;
    if (this.mustGiveWay()) setTimeout(() => this.slice(), 1);
    else setImmediate(() => this.slice());
  }

  stop(): void {
    this.isStopped = true;
    clearInterval(this.timer);
  }

  private slice(): void {
    const { store, journal } = this.engine;
    if (this.isStopped) return;
    this.isSliceDue = false;
    store.tick();
    const hasMoreExpiries = store.expireDue(EXPIRIES_PER_SLICE);
    if (store.heap.loose.isDraining) drainLoosePages(store.heap, PACKED_PAGES_PER_SLICE);
    if (journal?.work() || hasMoreExpiries || store.heap.loose.isDraining) this.wake();
    this.afterSlice();
  }
}

function startTimer(housekeeper: { deref(): Housekeeper | undefined }): NodeJS.Timeout {
  const timer = setInterval(() => {
    const alive = housekeeper.deref();
    if (alive === undefined) clearInterval(timer);
    else alive.tick();
  }, TICK_MILLISECONDS);
  return timer.unref();
}
