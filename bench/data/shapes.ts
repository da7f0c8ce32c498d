/** The kinds of value that the wide suites try every command on. */

import { type Random, times } from '../../test/support/random.js';
import { flatten, scatter } from './bitmaps.js';

const USUAL_BYTES = 128 * 1024;
const PAGE_BYTES = 8192;

type Fill = (random: Random, bytes: number) => Buffer;

function scattered(density: number, runBits = 1): Fill {
  return (random, bytes) => {
    const firstBit = random.below(Math.min(1 / density, bytes));
    return flatten(scatter(random, { firstBit, spanBits: bytes * 8 - firstBit, density, runBits }), bytes);
  };
}

const dense: Fill = (random, bytes) => random.bytes(bytes);
const sparse = scattered(0.0002);
const clustered = scattered(0.2, 2000);

/** Each page is filled by the next of `fills`. */
function byPage(...fills: Fill[]): Fill {
  return (random, bytes) =>
    Buffer.concat([...times(bytes / PAGE_BYTES, (page) => fills[page % fills.length](random, PAGE_BYTES))]);
}

export const thinlySet = byPage(...[0.01, 0.025, 0.045, 0.06].map((density) => scattered(density)));

/** u8 counters, of which one in 50 is not zero. */
const counters: Fill = (random, bytes) => {
  const value = Buffer.alloc(bytes);
  for (const slot of random.offsets(bytes / 50, bytes)) value[slot] = random.between(1, 20);
  return value;
};

export interface Shape {
  name: string;
  usualBytes: number;
  fill: Fill;
}

export const shapes: Shape[] = [
  { name: 'tiny', usualBytes: 8, fill: dense },
  ...Object.entries({
    sparse,
    clustered,
    '1-6 % set': thinlySet,
    'mostly zero counters': counters,
    dense,
    mixed: byPage(sparse, dense, clustered, scattered(0.03), (_, bytes) => Buffer.alloc(bytes)),
  }).map(([name, fill]) => ({ name, usualBytes: USUAL_BYTES, fill })),
];
