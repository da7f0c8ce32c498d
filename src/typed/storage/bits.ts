/** The bits of a storage, by slot. */
import { audited, describeBit, isAudited } from '../audit.js';
import type { Bit } from '../backends/backend.js';
import { type Eventually, inParallel, joined, sum } from '../batches.js';
import type { Slots } from '../model/id-range.js';
import type { Checkpoint, KeyWrite, Request, Storage } from './storage.js';

export function readBit(storage: Storage, slot: number): Eventually<number> {
  return storage.backend.getBit(storage.keyOf(storage.partOf(slot)), storage.offsetOf(slot));
}

/** How many bits changed: 0 or 1. */
export function writeBit(storage: Storage, slot: number, bit: Bit): Eventually<number> {
  const { backend } = storage;
  const part = storage.partOf(slot);
  const key = storage.keyOf(part);
  const offset = storage.offsetOf(slot);
  const write: KeyWrite<number> = (terms) => backend.setBit(key, offset, bit, terms);
  return storage.write(part, isAudited() ? audited(backend, key, write, () => [describeBit(offset)]) : write);
}

export async function readBits(storage: Storage, slots: Slots): Promise<boolean[]> {
  const bits = new Array<boolean>(slots.length).fill(false);
  await inParallel(joined(storage.requests(slots, 1)), async ({ key, positions, offsets }) => {
    const found = await storage.backend.getBits(key, offsets);
    for (let i = 0; i < positions.length; i++) bits[positions[i]] = found[i] === 1;
  });
  return bits;
}

/** How many bits changed. */
export async function writeBits(storage: Storage, slots: Slots, bit: Bit, checkpoint?: Checkpoint): Promise<number> {
  const { backend } = storage;
  const byPart = storage.requests(slots, 1);
  const send = async ({ part, key, offsets }: Request) => {
    const pause = checkpoint?.();
    if (pause) await pause;
    const write: KeyWrite<number> = (terms) => backend.setBits(key, offsets, bit, terms);
    return storage.write(part, isAudited() ? audited(backend, key, write, () => offsets.map(describeBit)) : write);
  };
  // The farthest request of each key goes first. Redis then allocates the key once and with no slack, and a server
  // that refuses the offset has written nothing.
  const farthest = new Set(byPart.map((requests) => requests.reduce((a, b) => (b.highest > a.highest ? b : a))));
  const others = joined(byPart).filter((request) => !farthest.has(request));
  return sum(await inParallel([...farthest], send)) + sum(await inParallel(others, send));
}
