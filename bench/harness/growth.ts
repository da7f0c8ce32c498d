/** Rows that time one thing at a usual size and at ten times that. */
import type { Bench } from './bench.js';
import { FARBIT, type Row } from './suite.js';
import { alternate, warmThenAlternate } from './timing.js';

/** Whether the work is the same on any value, or may follow the value's size. */
export type Work = 'constant' | 'linear';

/** Twice the growth of the work: a value ten times the size also leaves the processor's caches. */
const ALLOWED_GROWTH: Record<Work, number> = { constant: 2, linear: 20 };

/** Gives the milliseconds of one use. */
type Timer = () => Promise<number>;

export type TimerAt = (bench: Bench, scale: 1 | 10) => Promise<Timer>;

/** What starts a process for each use has nothing to warm up, and is slow enough to be timed `once`. */
export function growthRow(name: string, work: Work, timerAt: TimerAt, { once = false } = {}): Row {
  return {
    name,
    unit: 'ms',
    target: { atMost: ALLOWED_GROWTH[work] },
    async measure(bench) {
      const timers = { [FARBIT]: await timerAt(bench, 10), 'usual size': await timerAt(bench, 1) };
      return { samples: await (once ? alternate(1, timers) : warmThenAlternate(bench.fewerRounds, timers)) };
    },
  };
}
