// Loops over one page at a time. `src/heap/kernels.ts` states the contract of each export.
import { move } from './common';

export * from './array';
export * from './dense';
export * from './point';
export * from './runs';
export { findSlot, lastAtMost, leafOfSought, listSlotPairs, seekSlot, unitsBelow } from './search';

export function moveWords(target: usize, source: usize, words: usize): void {
  move(target << 2, source << 2, words << 2);
}

export function clearWords(target: usize, words: usize): void {
  memory.fill(target << 2, 0, words << 2);
}
