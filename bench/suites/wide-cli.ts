import { appendFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { open } from 'farbit';
import { farbitCommand } from '../../test/support/peers.js';
import { type Shape, shapes } from '../data/shapes.js';
import { createSmallKeys } from '../data/workloads.js';
import type { Bench } from '../harness/bench.js';
import { timeCommand } from '../harness/command.js';
import { growthRow, type TimerAt } from '../harness/growth.js';
import { startServer } from '../harness/servers.js';
import { FARBIT, type Suite } from '../harness/suite.js';
import { checkEqual } from '../harness/timing.js';

/** Smaller values would only time Node's start. Work on each set bit, as for text, needs less. */
const BITWISE_SCALE = 2;
const BYTEWISE_SCALE = 40;

/** A store whose one key, `k`, can be set and read. */
interface Home {
  store: string;
  /** Null deletes the key. */
  hold(value: Buffer | null): Promise<unknown>;
  count(): Promise<unknown>;
}

function directory(bench: Bench): Home {
  const dir = join(bench.temporaryDirectory(), 'data');
  const within = async (work: (db: ReturnType<typeof open>) => unknown) => {
    const db = open({ dir });
    const result = work(db);
    db.close();
    return result;
  };
  return {
    store: dir,
    hold(value) {
      rmSync(dir, { recursive: true, force: true });
      return within((db) => value && db.set('k', value));
    },
    count: () => within((db) => db.bitCount('k')),
  };
}

const server = (name: typeof FARBIT | 'Redis') => async (bench: Bench) => {
  const { url, client } = await startServer(bench, name);
  return {
    store: url,
    hold: (value: Buffer | null) => (value ? client.call('SET', 'k', value) : client.call('DEL', 'k')),
    count: () => client.call('BITCOUNT', 'k'),
  };
};

const HOMES: Record<string, (bench: Bench) => Home | Promise<Home>> = {
  'a directory': directory,
  Farbit: server(FARBIT),
  Redis: server('Redis'),
};

interface Setting {
  bench: Bench;
  home: Home;
  value: Buffer;
  folder: string;
}

interface Use {
  scale: number;
  homes?: string[];
  /** Gives a timer. The home holds the value. */
  prepare(setting: Setting): (() => Promise<number>) | Promise<() => Promise<number>>;
}

const farbit = async (args: string[], options?: Parameters<typeof timeCommand>[1]) =>
  (await timeCommand([...farbitCommand, ...args], options)).ms;

/** Times a command that must leave `target` with the bits that `home` has now. */
async function filling(home: Home, target: Home, args: string[]) {
  const expected = await home.count();
  return async () => {
    await target.hold(null);
    const ms = await farbit(args);
    checkEqual({ expected, held: await target.count() });
    return ms;
  };
}

function dumping({ home, folder }: Setting, format: string) {
  return () => farbit(['dump', home.store, 'k', '--format', format], { outputPath: join(folder, 'dump') });
}

async function loading(setting: Setting, format: string) {
  const { home, folder } = setting;
  await dumping(setting, format)();
  return filling(home, home, ['load', home.store, 'k', join(folder, 'dump')]);
}

async function loadingCsv({ home, value, folder }: Setting) {
  const path = join(folder, 'ids.csv');
  const db = open();
  db.set('k', value);
  const ids = db.listOffsets('k');
  db.close();
  writeFileSync(path, 'plan,id\n');
  for (let at = 0; at < ids.length; at += 100_000)
    appendFileSync(path, Array.from(ids.subarray(at, at + 100_000), (id) => `free,${id}\n`).join(''));
  return filling(home, home, ['load', home.store, 'k', path, '--column', 'id']);
}

const behindZeros = (value: Buffer) => Buffer.concat([Buffer.alloc(value.length), value]);
/** Each byte, and a zero after it. */
const spread = (value: Buffer) => Buffer.from(Uint16Array.from(value).buffer);

function repairing(bloat: typeof spread, action: (value: Buffer) => string[], undoes = false): Use['prepare'] {
  return ({ home, value, folder }) =>
    async () => {
      await home.hold(bloat(value));
      const repair = (...args: string[]) =>
        farbit(['repair', home.store, 'k', ...args, '--apply', '--undo-dir', folder]);
      let ms = await repair(...action(value));
      if (undoes) ms = await repair('--undo', join(folder, readdirSync(folder)[0]));
      for (const file of readdirSync(folder)) rmSync(join(folder, file));
      return ms;
    };
}

const rebase = (value: Buffer) => ['--rebase', `${value.length * 8 - 3}`];

const USES: Record<string, Use> = {
  'dump as text': { scale: BITWISE_SCALE, prepare: (setting) => dumping(setting, 'ids') },
  'load of text': { scale: BITWISE_SCALE, prepare: (setting) => loading(setting, 'ids') },
  'load of CSV': { scale: BITWISE_SCALE, homes: ['a directory'], prepare: loadingCsv },
  'dump as Roaring': { scale: BYTEWISE_SCALE, prepare: (setting) => dumping(setting, 'roaring') },
  'load of Roaring': { scale: BYTEWISE_SCALE, prepare: (setting) => loading(setting, 'roaring') },
  doctor: {
    scale: BYTEWISE_SCALE,
    prepare:
      ({ home, folder }) =>
      () =>
        farbit(['doctor', home.store, '--html', join(folder, 'report.html')], { statuses: [0, 1] }),
  },
  'copy to a directory': {
    scale: BYTEWISE_SCALE,
    prepare({ bench, home }) {
      const target = directory(bench);
      return filling(home, target, ['copy', home.store, target.store]);
    },
  },
  'copy to Redis': {
    scale: BYTEWISE_SCALE,
    async prepare({ bench, home }) {
      const target = await HOMES.Redis(bench);
      return filling(home, target, ['copy', home.store, target.store]);
    },
  },
  'repair --rebase': { scale: BYTEWISE_SCALE, prepare: repairing(behindZeros, rebase) },
  'repair --undo': { scale: BYTEWISE_SCALE, prepare: repairing(behindZeros, rebase, true) },
  'repair --drop-above': {
    scale: BYTEWISE_SCALE,
    prepare: repairing(behindZeros, (value) => ['--drop-above', `${value.length * 12}`]),
  },
  'repair --divide': { scale: BITWISE_SCALE, prepare: repairing(spread, () => ['--divide', '2', '--width', '8']) },
  check: {
    scale: BYTEWISE_SCALE,
    homes: ['a directory'],
    prepare:
      ({ home }) =>
      () =>
        farbit(['check', home.store]),
  },
};

const commandRow = (name: string, timerAt: TimerAt) => growthRow(name, 'linear', timerAt, { once: true });

function rowOf(name: string, use: Use, homeName: string, shape: Shape) {
  return commandRow(`${name}, ${homeName}, ${shape.name}`, async (bench, scale) => {
    const tile = shape.fill(bench.random(shape.name), shape.usualBytes * BITWISE_SCALE);
    const value = Buffer.alloc(bench.scaled(shape.usualBytes * use.scale * scale), tile);
    const home = await HOMES[homeName](bench);
    await home.hold(value);
    return use.prepare({ bench, home, value, folder: bench.temporaryDirectory() });
  });
}

const USUAL_KEYS = 10_000;

function manyKeysRow(name: typeof FARBIT | 'Redis') {
  return commandRow(`copy of 100,000 small keys from ${name} to a directory`, async (bench, scale) => {
    const [{ url, client }, target] = [await startServer(bench, name), directory(bench)];
    const keys = bench.scaled(USUAL_KEYS * scale);
    await client.callAll(createSmallKeys(keys));
    return async () => {
      await target.hold(null);
      const { ms, stdout } = await timeCommand([...farbitCommand, 'copy', url, target.store]);
      checkEqual({ keys, copied: Number(/verified ([\d,]+) keys/.exec(stdout)?.[1].replaceAll(',', '')) });
      return ms;
    };
  });
}

export default {
  about:
    'Whole commands on one key of 52 MB, or of 2.6 MB for text and `--divide`, against one a tenth of that, worst first. ' +
    '`serve` has suites of its own.',
  worstFirst: true,
  rows: () => [
    ...Object.entries(USES).flatMap(([name, use]) =>
      (use.homes ?? Object.keys(HOMES)).flatMap((home) => shapes.map((shape) => rowOf(name, use, home, shape))),
    ),
    manyKeysRow(FARBIT),
    manyKeysRow('Redis'),
  ],
} satisfies Suite;
