/** Below this, a loop is faster than the call into Node. */
const SHORT_BYTES = 24;

/** Copies between two different buffers. */
export function copyBytes(target: Buffer, at: number, source: Buffer, start: number, bytes: number): void {
  if (bytes >= SHORT_BYTES) source.copy(target, at, start, start + bytes);
  else for (let i = 0; i < bytes; i++) target[at + i] = source[start + i];
}
