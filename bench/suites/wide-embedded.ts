import { type Database, open } from 'farbit';
import { type Shape, shapes } from '../data/shapes.js';
import { cycleOf, type Operands, type Step, valueSteps } from '../data/steps.js';
import { growthRow, type Work } from '../harness/growth.js';
import type { Suite } from '../harness/suite.js';
import { msPerPass } from '../harness/timing.js';

const USES_A_PASS = 8;

interface Use {
  name: string;
  work: Work;
  /** Is given a database with the keys `a` and `b`. */
  prepare(db: Database, operands: Operands): () => unknown;
}

/** Goes round the step's cycle. */
function throughCall(step: Step): Use {
  return {
    ...step,
    prepare(db, operands) {
      const cycle = cycleOf(step, operands).map(([name, ...rest]) => ({ name: String(name), rest }));
      let next = 0;
      return () => {
        db.call(cycle[next].name, ...cycle[next].rest);
        next = (next + 1) % cycle.length;
      };
    },
  };
}

const uses = (work: Work, table: Record<string, Use['prepare']>): Use[] =>
  Object.entries(table).map(([name, prepare]) => ({ name: `db.${name}`, work, prepare }));

const thousandOffsets = ({ value, random }: Operands) => random.offsets(1000, value.length * 8);

/** The methods that do more than pass their arguments to a command. */
const methods: Use[] = [
  ...uses('constant', {
    'getBits of 1000'(db, operands) {
      const offsets = thousandOffsets(operands);
      return () => db.getBits('a', offsets);
    },
    'setBits of 1000, and back'(db, operands) {
      const offsets = thousandOffsets(operands);
      return () => db.setBits('a', offsets, 1) + db.setBits('a', offsets, 0);
    },
    bitField:
      (db, { value, random }) =>
      () =>
        db.bitField('a', [['INCRBY', 'u8', random.below(value.length) * 8, 0]]),
    'offsets, the first 100': (db) => () => [...db.offsets('a', { limit: 100 })],
  }),
  ...uses('linear', {
    offsets: (db) => () => {
      let sum = 0;
      for (const offset of db.offsets('a')) sum += offset as number;
      return sum;
    },
    listOffsets: (db) => () => db.listOffsets('a'),
    'listOffsets of zeros': (db) => () => db.listOffsets('a', { zeros: true }),
    listOffsets64: (db) => () => db.listOffsets64('a'),
    'setBits of all'(db) {
      const offsets = db.listOffsets('a');
      return () => db.setBits('c', offsets) + db.del('c');
    },
    importRoaring(db) {
      const payload = db.exportRoaring('a') as Buffer;
      return () => db.importRoaring('c', payload);
    },
  }),
];

function rowOf({ name, work, prepare }: Use, shape: Shape) {
  return growthRow(`${name}, ${shape.name}`, work, async (bench, scale) => {
    const db = open();
    bench.defer(() => db.close());
    const random = bench.random(`${shape.name} ${scale}`);
    const value = shape.fill(random, shape.usualBytes * scale);
    db.set('a', value);
    db.set('b', shape.fill(random, value.length));
    const use = prepare(db, { value, random });
    const pass = () => {
      for (let i = 0; i < USES_A_PASS; i++) use();
    };
    return async () => (await msPerPass(bench.options.seconds / 20, pass)) / USES_A_PASS;
  });
}

export default {
  about:
    'The time of each command through `db.call`, and of the methods, on a value of 1.3 MB against one a tenth of that, worst first.',
  worstFirst: true,
  rows: () =>
    [...valueSteps.map(throughCall), ...methods].flatMap((use) => shapes.slice(1).map((shape) => rowOf(use, shape))),
} satisfies Suite;
