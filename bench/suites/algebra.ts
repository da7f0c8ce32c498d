import { times } from '../../test/support/random.js';
import type { Command } from '../../test/support/resp.js';
import { flatten } from '../data/bitmaps.js';
import { type Dataset, datasets, keyOf } from '../data/datasets.js';
import { thinlySet } from '../data/shapes.js';
import { createDenseKeys, DENSE_BYTES, denseKey } from '../data/workloads.js';
import type { Bench } from '../harness/bench.js';
import { renderPipelines } from '../harness/load.js';
import { type Server, startServers } from '../harness/servers.js';
import type { Row, Suite } from '../harness/suite.js';
import { measureThroughput } from '../harness/throughput.js';
import { mapSides, type Sides } from '../harness/timing.js';
import { sendEverywhere } from '../harness/workload.js';

const DENSE_KEYS = 30;
const DATASET_KEYS = 200;

type Fixture = (bench: Bench) => Promise<Sides<Server>>;

function serversHolding(key: string, commands: (bench: Bench) => Iterable<Command>): Fixture {
  return (bench) =>
    bench.shared(key, async (owner) => {
      const servers = await startServers(owner);
      await sendEverywhere(servers, commands(owner), 1);
      return servers;
    });
}

const denseServers = serversHolding('dense', (bench) =>
  createDenseKeys(bench.random('dense'), DENSE_KEYS, DENSE_BYTES),
);

/** The time for `commands`, sent as one pipeline on one connection. */
function pipelineRow(name: string, atLeast: number | undefined, fixture: Fixture, commands: Command[]): Row {
  return {
    name,
    unit: 'ms',
    target: atLeast === undefined ? undefined : { atLeast },
    async measure(bench) {
      const servers = await fixture(bench);
      await sendEverywhere(servers, [...commands, ['BITCOUNT', 'result']]);
      const { samples } = await measureThroughput(bench, servers, renderPipelines(commands, commands.length), 1);
      return { samples: mapSides(samples, (rates) => rates.map((rate) => (commands.length * 1000) / rate)) };
    },
  };
}

function andWithCount(first: string, second: string): Command[] {
  return [
    ['BITOP', 'AND', 'result', first, second],
    ['BITCOUNT', 'result'],
  ];
}

const rangeCountRow: Row = {
  name: 'BITCOUNT of a range of 100 M dense bits, pipeline 16',
  unit: '/s',
  target: { atLeast: 10 },
  async measure(bench) {
    const servers = await denseServers(bench);
    const random = bench.random('ranges');
    const counts = [...times(64, () => ['BITCOUNT', denseKey(0), random.below(100_000), -1 - random.below(100_000)])];
    await sendEverywhere(servers, counts);
    return measureThroughput(bench, servers, renderPipelines(counts, 16));
  },
};

const THIN_KEYS = 100;
const THIN_BYTES = 1024 * 1024;

/** Six times as many pages as may be loose, so that these rows show arrays as they are stored. */
function thinRows(): Row[] {
  const sets = (bench: Bench) => {
    const random = bench.random('thin');
    return times(THIN_KEYS, (index) => ['SET', keyOf(index), thinlySet(random, THIN_BYTES)]);
  };
  const servers = serversHolding('thin', sets);
  const overNeighbours = (command: (first: string, second: string) => Command) => [
    ...times(THIN_KEYS - 1, (index) => command(keyOf(index), keyOf(index + 1))),
  ];
  const commandsOf: Record<string, Command[]> = {
    AND: overNeighbours((first, second) => ['BITOP', 'AND', 'result', first, second]),
    OR: overNeighbours((first, second) => ['BITOP', 'OR', 'result', first, second]),
    NOT: overNeighbours((first) => ['BITOP', 'NOT', 'result', first]),
  };
  return Object.entries(commandsOf).map(([operator, commands]) =>
    pipelineRow(`99 ${operator}s over 100 keys of 1 MiB, 1-6 % set`, undefined, servers, commands),
  );
}

function datasetRows({ name, label, load }: Dataset): Row[] {
  const servers = serversHolding(label, function* () {
    for (const [index, offsets] of load().entries()) yield ['SET', keyOf(index), flatten(offsets)];
  });
  const targets: Record<string, { neighbours: number; union?: number }> = {
    census1881: { neighbours: 20, union: 4 },
    'census-income': { neighbours: 2 },
  };
  if (!(name in targets)) return [];
  const neighbours = [...times(DATASET_KEYS - 1, (index) => andWithCount(keyOf(index), keyOf(index + 1)))].flat();
  const union = [['BITOP', 'OR', 'result', ...times(DATASET_KEYS, keyOf)]];
  return [
    pipelineRow(`199 neighbouring ANDs with counts, ${label}`, targets[name].neighbours, servers, neighbours),
    pipelineRow(`OR of all 200 keys, ${label}`, targets[name].union, servers, union),
  ];
}

export default {
  about: 'Counts and set operations through the socket. A time is that of one pipeline on one connection.',
  rows: (options) => [
    rangeCountRow,
    pipelineRow('AND and count, two dense 100 M-bit keys', 4, denseServers, andWithCount(denseKey(0), denseKey(1))),
    pipelineRow('OR of 30 dense 100 M-bit keys', 1.5, denseServers, [
      ['BITOP', 'OR', 'result', ...times(DENSE_KEYS, denseKey)],
    ]),
    // Thirty half-full keys OR to all ones, which lets Farbit stop early. These two rows show it without that.
    pipelineRow('OR of 8 dense 100 M-bit keys', undefined, denseServers, [
      ['BITOP', 'OR', 'result', ...times(8, denseKey)],
    ]),
    pipelineRow('XOR of 30 dense 100 M-bit keys', undefined, denseServers, [
      ['BITOP', 'XOR', 'result', ...times(DENSE_KEYS, denseKey)],
    ]),
    ...thinRows(),
    ...datasets(options).flatMap(datasetRows),
  ],
} satisfies Suite;
