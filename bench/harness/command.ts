import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { text } from 'node:stream/consumers';

interface CommandOptions {
  /** Any other exit status is a failure. */
  statuses?: number[];
  inputPath?: string;
  /** Without it, standard output is returned. */
  outputPath?: string;
}

/** Times a whole command, from start to exit. */
export async function timeCommand([program, ...args]: string[], options: CommandOptions = {}) {
  const { statuses = [0], inputPath = devNull, outputPath } = options;
  const files = [openSync(inputPath, 'r'), ...(outputPath ? [openSync(outputPath, 'w')] : [])];
  const start = performance.now();
  const child = spawn(program, args, { stdio: [files[0], files[1] ?? 'pipe', 'pipe'] });
  for (const file of files) closeSync(file);
  const outputs = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ''));
  const [stdout, stderr, [status]] = await Promise.all([outputs[0], outputs[1], once(child, 'close')]);
  if (!statuses.includes(status)) throw new Error(`${program} ${args.join(' ')} exited with ${status}: ${stderr}`);
  return { ms: performance.now() - start, stdout, stderr };
}
