import { and, connect, layout, migrate, not, open, or, type Store, uint, without, xor } from 'farbit';
import { type Random, times } from '../../test/support/random.js';
import { offsetsOf } from '../data/bitmaps.js';
import { type Shape, shapes } from '../data/shapes.js';
import type { Bench } from '../harness/bench.js';
import { growthRow, type Work } from '../harness/growth.js';
import { startServer } from '../harness/servers.js';
import { FARBIT, type Suite } from '../harness/suite.js';
import { checkEqual, msPerPass } from '../harness/timing.js';

const Counters = layout({ hits: uint(16, 'wrap'), stock: uint(48) });
const RECORD_BYTES = 8;
const DAYS = ['2027-01-01', '2027-01-02', '2027-01-03'];

interface Home {
  name: string;
  storage: 'plain' | 'paged';
  connect(bench: Bench): Promise<Store>;
}

const onServer = (name: typeof FARBIT | 'Redis') => async (bench: Bench) =>
  connect((await startServer(bench, name)).url);

const homes: Home[] = [
  { name: 'embedded', storage: 'plain', connect: () => connect(open()) },
  { name: 'Farbit', storage: 'plain', connect: onServer(FARBIT) },
  { name: 'Redis', storage: 'plain', connect: onServer('Redis') },
  { name: 'Redis, paged', storage: 'paged', connect: onServer('Redis') },
];

/** Two bitmaps, a table and a calendar, which all hold values of the shape. */
async function furnish(store: Store, { storage }: Home, shape: Shape, scale: number, random: Random) {
  const bytes = shape.usualBytes * scale;
  const options = { maxId: bytes * 8 - 1, storage };
  const [a, b, c] = ['a', 'b', 'c'].map((name) => store.bitmap(`${name}${scale}`, options));
  const value = shape.fill(random, bytes);
  const ids = offsetsOf(value);
  checkEqual({ expected: ids.length, added: await a.addMany(ids), counted: await a.count() });
  await b.addMany(offsetsOf(shape.fill(random, bytes)));

  const records = bytes / RECORD_BYTES;
  const [table, otherTable] = ['t', 'u'].map((name) =>
    store.table(`${name}${scale}`, Counters, { maxId: records - 1, storage }),
  );
  const recordAt = (id: number) => ({
    hits: { set: value.readUInt16BE(id * RECORD_BYTES) },
    stock: { set: value.readUIntBE(id * RECORD_BYTES + 2, 6) },
  });
  const occupied = [...times(records, (id) => id)].filter((id) => value.readBigUInt64BE(id * RECORD_BYTES) > 0n);
  await table.updateMany(occupied.map((id) => [id, recordAt(id)]));

  const calendar = store.calendar(`days${scale}`, options);
  for (const [i, day] of DAYS.entries()) await store.save(calendar.day(day), i % 2 ? b : a);
  return { store, random, a, b, c, ids, table, otherTable, calendar };
}

type Furniture = Awaited<ReturnType<typeof furnish>>;
type Use = (furniture: Furniture) => Promise<unknown>;

const anyId = ({ random }: Furniture, { maxId }: { maxId: number }) => random.between(0, maxId);
const thousandIds = ({ random }: Furniture, { maxId }: { maxId: number }) => random.offsets(1000, maxId + 1);

async function drain(items: AsyncIterable<unknown>): Promise<void> {
  for await (const _ of items);
}

/** Each leaves the bitmaps and the table as it found them. */
const USES: Record<Work, Record<string, Use>> = {
  constant: {
    has: (f) => f.a.has(anyId(f, f.a)),
    async 'add and remove'(f) {
      const id = anyId(f, f.a);
      if (await f.a.add(id)) await f.a.remove(id);
      else await f.a.add(id);
    },
    'table.get': (f) => f.table.get(anyId(f, f.table)),
    'table.update': (f) => f.table.update(anyId(f, f.table), { hits: { add: 0 }, stock: { add: 0 } }),
    'calendar.has': (f) => f.calendar.has(anyId(f, f.a), DAYS[0]),
    'calendar.streak': (f) => f.calendar.streak(anyId(f, f.a), DAYS[2]),
  },
  // A batch of a fixed length is here because it spreads over more pages of a larger value.
  linear: {
    'hasMany of 1000': (f) => f.a.hasMany(thousandIds(f, f.a)),
    'table.getMany of 1000': (f) => f.table.getMany(thousandIds(f, f.table)),
    'table.updateMany of 1000': (f) =>
      f.table.updateMany(Array.from(thousandIds(f, f.table), (id) => [id, { hits: { add: 0 }, stock: { add: 0 } }])),
    'addMany of all, and delete': (f) => f.c.addMany(f.ids).then(() => f.c.delete()),
    count: (f) => f.a.count(),
    ids: (f) => drain(f.a.ids()),
    'ids in batches': (f) => drain(f.a.ids().batches()),
    'expire and persist': (f) => f.a.expire(1000).then(() => f.a.persist()),
    'count of and': (f) => f.store.count(and(f.a, f.b)),
    'count of a nested expression': (f) => f.store.count(without(or(f.a, f.b), and(f.a, f.b))),
    'ids of xor': (f) => drain(f.store.ids(xor(f.a, f.b)).batches()),
    'save of or': (f) => f.store.save(f.c, or(f.a, f.b)),
    'save of not': (f) => f.store.save(f.c, not(f.a)),
    'table.entries': (f) => drain(f.table.entries().batches()),
    'count of calendar.between': (f) => f.store.count(f.calendar.between(DAYS[0], DAYS[2])),
    'calendar.retention': (f) => f.calendar.retention(DAYS[0], DAYS[2]),
    'migrate a bitmap': (f) => f.c.delete().then(() => migrate(f.a, f.c, { keepSource: true })),
    'migrate a table': (f) => f.otherTable.delete().then(() => migrate(f.table, f.otherTable, { keepSource: true })),
  },
};

function storeOn(bench: Bench, home: Home): Promise<Store> {
  return home.connect(bench).then((store) => {
    bench.defer(() => store.close());
    return store;
  });
}

function shapeRows(home: Home, shape: Shape) {
  const place = `${home.name}, ${shape.name}`;
  const furnishBoth = async (owner: Bench) => {
    const store = await storeOn(owner, home);
    const at = (scale: number) => furnish(store, home, shape, scale, owner.random(`${shape.name} ${scale}`));
    return { 1: await at(1), 10: await at(10) };
  };
  return (['constant', 'linear'] as const).flatMap((work) =>
    Object.entries(USES[work]).map(([name, use]) =>
      growthRow(`${name}, ${place}`, work, async (bench, scale) => {
        const furniture = (await bench.shared(place, furnishBoth))[scale];
        return () => msPerPass(bench.options.seconds / 10, () => use(furniture));
      }),
    ),
  );
}

const USUAL_MAPPED_IDS = 10_000;

function idMapRow(home: Home) {
  return growthRow(`idMap: slotsOf, idsOf and delete, ${home.name}`, 'linear', async (bench, scale) => {
    const map = (await storeOn(bench, home)).idMap('users');
    const random = bench.random('ids');
    const ids = [...times(USUAL_MAPPED_IDS * scale, () => random.bytes(16).toString('hex'))];
    checkEqual({ given: ids, found: await map.idsOf(await map.slotsOf(ids)) });
    return () => msPerPass(0, async () => map.delete().then(async () => map.idsOf(await map.slotsOf(ids))));
  });
}

export default {
  about: 'The time of each typed call on each backend, on values of 1.3 MB against ones a tenth of that, worst first.',
  worstFirst: true,
  rows: () => [
    ...homes.flatMap((home) => shapes.flatMap((shape) => shapeRows(home, shape))),
    ...homes.filter(({ storage }) => storage === 'plain').map(idMapRow),
  ],
} satisfies Suite;
