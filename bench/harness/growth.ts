/** Rows that time one thing at a usual size and at ten times that. */
import type { Bench } from './bench.js';
import { FARBIT, type Row } from './suite.js';
import { warmThenAlternate } from './timing.js';

/** Whether the work is the same on any value, or may follow the value's size. */
export type Work = 'constant' | 'linear';

/** Twice the growth of the work: a value ten times the size also leaves the processor's caches. */
const ALLOWED_GROWTH: Record<Work, number> = { constant: 2, linear: 20 };

/** Gives the milliseconds of one use. */
export type Timer = () => Promise<number>;

export function growthRow(name: string, work: Work, timerAt: (bench: Bench, scale: 1 | 10) => Promise<Timer>): Row {
  return {
    name,
    unit: 'ms',
    target: { atMost: ALLOWED_GROWTH[work] },
    async measure(bench) {
      const timers = { [FARBIT]: await timerAt(bench, 10), 'usual size': await timerAt(bench, 1) };
      return { samples: await warmThenAlternate(bench.fewerRounds, timers) };
    },
  };
}
