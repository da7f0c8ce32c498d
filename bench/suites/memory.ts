import { times } from '../../test/support/random.js';
import type { Command } from '../../test/support/resp.js';
import { roaringOf } from '../../test/support/roaring.js';
import { flatten, pageCount } from '../data/bitmaps.js';
import { type Dataset, datasets, keyOf } from '../data/datasets.js';
import { createDenseKeys, createSmallKeys, DENSE_BYTES, denseKey } from '../data/workloads.js';
import type { Bench } from '../harness/bench.js';
import { residentBytes } from '../harness/processes.js';
import { formatFigure } from '../harness/report.js';
import { infoField, type Server, startServers } from '../harness/servers.js';
import { FARBIT, type Measurement, type Row, type Suite } from '../harness/suite.js';
import { eachSide, elapsedMs, mapSides, type Sides, warmThenAlternate } from '../harness/timing.js';
import { sendEverywhere } from '../harness/workload.js';

const FAR_BIT = ['SETBIT', 'far', 2 ** 32 - 1, 1];
const NOT_OF_FAR = ['BITOP', 'NOT', 'inverse', 'far'];

/** MEMORY USAGE of `keys` after `commands`, with their counts checked equal. */
async function usage(bench: Bench, commands: Iterable<Command>, keys: string[], depth = 1): Promise<Measurement> {
  const servers = await startServers(bench);
  await sendEverywhere(servers, commands, depth);
  await sendEverywhere(
    servers,
    keys.map((key) => ['BITCOUNT', key]),
  );
  const samples = await eachSide(servers, async ({ client }) => {
    const sizes = await client.callAll(keys.map((key) => ['MEMORY', 'USAGE', key]));
    return [sizes.reduce((sum: number, size) => sum + Number(size), 0)];
  });
  return { samples };
}

const setThinKey = (bench: Bench): Command => ['SET', 'thin', flatten(bench.random('thin').offsets(1e6, 1e8).sort())];

function resident(servers: Sides<Server>): Sides<number> {
  return mapSides(servers, ({ pid }) => residentBytes(pid));
}

function datasetRow({ label, load }: Dataset): Row {
  return {
    name: `MEMORY USAGE of ${label}`,
    unit: 'B',
    target: { atMost: 1 },
    against: 'budget',
    async measure(bench) {
      const bitmaps = load();
      const sets = times(bitmaps.length, (index) => ['SET', keyOf(index), flatten(bitmaps[index])]);
      const { samples } = await usage(bench, sets, [...times(bitmaps.length, keyOf)]);
      const sum = (of: (offsets: Uint32Array) => number) => bitmaps.reduce((total, offsets) => total + of(offsets), 0);
      const portable = sum((offsets) => roaringOf(offsets).serialize('portable').length);
      const budget = 1.3 * portable + 24 * sum(pageCount) + 64 * bitmaps.length;
      return { samples: { ...samples, budget: [budget] }, note: `portable Roaring ${formatFigure(portable, 'B')}` };
    },
  };
}

const CHURN_BYTES = 200_000_000;
const CHURN_KEYS = 400_000;
/** Small, page-sized and many-page values in turn, so that what one round frees is the wrong size for the next. */
const CHURN_VALUE_BYTES = [20_000, 500, 1_000_000, 3_000, 100_000, 40, 8_192, 1_200, 4_000_000, 6_000];

const churnRow: Row = {
  name: 'Ten rounds of filling and deleting: highest peak over the first',
  unit: 'x',
  target: { limit: 1.3 },
  async measure(bench) {
    const servers = await startServers(bench);
    const peaks: Sides<number>[] = [];
    for (const bytes of CHURN_VALUE_BYTES) {
      const count = bench.scaled(Math.min(CHURN_KEYS, Math.floor(CHURN_BYTES / bytes)));
      const depth = Math.ceil(100_000 / bytes);
      await sendEverywhere(servers, createDenseKeys(bench.random(`churn ${bytes}`), count, bytes), depth);
      peaks.push(resident(servers));
      await sendEverywhere(
        servers,
        times(count, (id) => ['DEL', denseKey(id)]),
      );
    }
    const samples = mapSides(servers, (_, name) => [Math.max(...peaks.map((peak) => peak[name])) / peaks[0][name]]);
    const firstPeaks = Object.values(peaks[0]).map((bytes) => formatFigure(bytes, 'B'));
    return { samples, note: `first peaks ${firstPeaks.join(', ')}` };
  },
};

const fixedRows: Row[] = [
  {
    name: 'One bit at offset 2^32 - 1',
    unit: 'B',
    target: { limit: 128 },
    measure: (bench) => usage(bench, [FAR_BIT], ['far']),
  },
  {
    name: 'BITOP NOT of that key: size',
    unit: 'B',
    target: { limit: 5_000_000 },
    measure: (bench) => usage(bench, [FAR_BIT, NOT_OF_FAR], ['inverse']),
  },
  {
    name: 'BITOP NOT of that key: time',
    unit: 'ms',
    target: { limit: 20 },
    async measure(bench) {
      const servers = await startServers(bench);
      await sendEverywhere(servers, [FAR_BIT]);
      const timers = mapSides(servers, (server) => () => elapsedMs(() => server.client.call(...NOT_OF_FAR)));
      const samples = await warmThenAlternate(bench.options.rounds, timers);
      await sendEverywhere(servers, [['BITCOUNT', 'inverse']]);
      return { samples };
    },
  },
  {
    name: 'A dense bitmap of 100 M bits',
    unit: 'B',
    target: { atMost: 1.02 },
    against: 'flat',
    async measure(bench) {
      const { samples } = await usage(bench, createDenseKeys(bench.random('dense'), 1, DENSE_BYTES), [denseKey(0)]);
      return { samples: { ...samples, flat: [DENSE_BYTES] } };
    },
  },
  {
    name: '100,000 random 32-bit ids',
    unit: 'B',
    target: { limit: 1_500_000 },
    measure(bench) {
      const random = bench.random('ids');
      const writes = times(100_000, () => ['SETBIT', 'ids', random.below(2 ** 32), 1]);
      return usage(bench, writes, ['ids'], 1000);
    },
  },
  {
    name: '1 M random ids below 100 M, at rest',
    unit: 'B',
    measure: (bench) => usage(bench, [setThinKey(bench)], ['thin']),
  },
  {
    name: 'The same while all its pages are loose, by used_memory',
    unit: 'B',
    async measure(bench) {
      const servers = await startServers(bench, {}, [FARBIT]);
      await sendEverywhere(servers, [setThinKey(bench)]);
      return { samples: await eachSide(servers, async (server) => [await infoField(server, 'used_memory')]) };
    },
  },
  {
    name: 'Growth of the process for 3 M two-byte keys',
    unit: 'B',
    target: { atMost: 0.9 },
    against: 'Redis',
    async measure(bench) {
      const servers = await startServers(bench);
      const before = resident(servers);
      await sendEverywhere(servers, createSmallKeys(bench.scaled(3_000_000)));
      return { samples: mapSides(resident(servers), (bytes, name) => [bytes - before[name]]) };
    },
  },
  churnRow,
  {
    name: 'An idle, empty server',
    unit: 'B',
    measure: async (bench) => ({ samples: mapSides(resident(await startServers(bench)), (bytes) => [bytes]) }),
  },
];

export default {
  about:
    'Keys are measured by MEMORY USAGE and processes by resident size, once each. The budget of a dataset is 1.3 x its portable Roaring size + 24 B a page + 64 B a key.',
  rows: (options) => [...fixedRows, ...datasets(options).map(datasetRow)],
} satisfies Suite;
