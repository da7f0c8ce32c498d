/** Every command, as a step that can be repeated for ever on the keys `a` and `b`. */

import { type Random, times } from '../../test/support/random.js';
import type { Command } from '../../test/support/resp.js';
import type { Work } from '../harness/growth.js';

export interface Operands {
  /** What `a` was set to. `b` has the same shape and length. */
  value: Buffer;
  random: Random;
}

export interface Step {
  name: string;
  work: Work;
  commands(operands: Operands): Command[];
  /** Its replies differ between servers by nature, so they are not compared. */
  varies?: boolean;
  /** Redis 8.8 has no such command. */
  farbitOnly?: boolean;
}

type Table = Record<string, Step['commands']>;

function steps(traits: Omit<Step, 'name' | 'commands'>, table: Table): Step[] {
  return Object.entries(table).map(([name, commands]) => ({ name, commands, ...traits }));
}

/** Steps with nothing random in them, written as they are sent, with "; " between commands. */
function literally(...lines: string[]): Table {
  return Object.fromEntries(lines.map((line) => [line, () => line.split('; ').map((command) => command.split(' '))]));
}

/** The start of a random field of `width` bits that lies inside the value. */
const bit = ({ value, random }: Operands, width = 1) => random.between(0, value.length * 8 - width);
const byte = (operands: Operands) => bit(operands, 64) >>> 3;
const hundred = (make: () => Command) => [...times(100, make)].flat();

/** A write, then its opposite at the same place, so that the value keeps its shape. */
function andBack(place: (operands: Operands) => number, write: (at: number, isUndo: boolean) => Command) {
  return (operands: Operands) => {
    const at = place(operands);
    return [write(at, false), write(at, true)];
  };
}

function incrementAndBack(type: string, amount: number | bigint) {
  return andBack(
    (operands) => bit(operands, Number(type.slice(1))),
    (at, isUndo) => ['BITFIELD', 'a', 'INCRBY', type, at, isUndo ? -amount : amount],
  );
}

/** About half of the value, from a random start. */
function half({ value, random }: Operands, unit: 'BYTE' | 'BIT'): Command {
  const length = unit === 'BIT' ? value.length * 8 : value.length;
  const start = random.below(length / 2);
  return [start, start + length / 2, unit];
}

/** Steps whose cost depends on the value; each is tried on every shape. */
export const valueSteps: Step[] = [
  ...steps(
    { work: 'constant' },
    {
      GETBIT: (operands) => [['GETBIT', 'a', bit(operands)]],
      SETBIT: andBack(bit, (at, isUndo) => ['SETBIT', 'a', at, isUndo ? 0 : 1]),
      'BITFIELD_RO GET u8': (operands) => [['BITFIELD_RO', 'a', 'GET', 'u8', `#${byte(operands)}`]],
      'BITFIELD SET u8': andBack(byte, (at, isUndo) => ['BITFIELD', 'a', 'SET', 'u8', `#${at}`, isUndo ? 0 : 201]),
      'BITFIELD INCRBY u13': incrementAndBack('u13', 3),
      'BITFIELD INCRBY i64': incrementAndBack('i64', 1234567890123456789n),
      'BITFIELD INCRBY u63': incrementAndBack('u63', 1),
      'BITFIELD, 100 operations': (operands) => {
        const slots = [...times(100, () => `#${byte(operands)}`)];
        return [1, -1].map((amount) => ['BITFIELD', 'a', ...slots.flatMap((slot) => ['INCRBY', 'u8', slot, amount])]);
      },
      'BITCOUNT of 64 bytes': (operands) => [byte(operands)].map((at) => ['BITCOUNT', 'a', at, at + 63]),
      'BITPOS 1 from an offset': (operands) => [['BITPOS', 'a', 1, bit(operands), -1, 'BIT']],
      'BITPOS 0 from an offset': (operands) => [['BITPOS', 'a', 0, byte(operands)]],
      'GETRANGE of 64 bytes': (operands) => [byte(operands)].map((at) => ['GETRANGE', 'a', at, at + 63]),
      'SETRANGE of 8 bytes': andBack(byte, (at, isUndo) => ['SETRANGE', 'a', at, isUndo ? '\0'.repeat(8) : 'abcdefgh']),
      'APPEND of 8 bytes': () => [['APPEND', 'a', 'abcdefgh']],
    },
  ),
  ...steps(
    { work: 'linear' },
    {
      'BITCOUNT of half, BYTE': (operands) => [['BITCOUNT', 'a', ...half(operands, 'BYTE')]],
      'BITCOUNT of half, BIT': (operands) => [['BITCOUNT', 'a', ...half(operands, 'BIT')]],
      SET: ({ value }) => [['SET', 'c', value]],
      ...literally('GET a', 'BITCOUNT a', 'BITOP NOT c a', 'COPY a c; DEL c'),
      ...literally(...['AND', 'OR', 'XOR', 'DIFF', 'DIFF1', 'ANDOR', 'ONE'].map((name) => `BITOP ${name} c a b`)),
    },
  ),
  ...steps(
    { work: 'constant', farbitOnly: true },
    {
      'FB.GETBITS of 100': (operands) => [['FB.GETBITS', 'a', ...hundred(() => [bit(operands)])]],
      'FB.SETBITS of 100': (operands) => {
        const offsets = hundred(() => [bit(operands)]);
        return [1, 0].map((value) => ['FB.SETBITS', 'a', value, ...offsets]);
      },
      'FB.BITFIELDTX': andBack(byte, (at, isUndo) => ['FB.BITFIELDTX', 'a', 'INCRBY', 'u8', `#${at}`, isUndo ? -1 : 1]),
      'BITRANGEINTARRAY, LIMIT 100': (operands) => [['BITRANGEINTARRAY', 'a', byte(operands), -1, 'LIMIT', 100]],
    },
  ),
  ...steps(
    { work: 'linear', farbitOnly: true },
    {
      'FB.FILL of half': (operands) => {
        const [first, last] = half(operands, 'BIT');
        return [1, 0].map((value) => ['FB.FILL', 'c', value, first, last]);
      },
      ...literally('FB.COUNT AND a b', 'FB.COUNT ONE a b', 'FB.EXPORT a', 'FB.STATS a'),
    },
  ),
];

const FAR_DEADLINE = 4102444800;

/** Steps whose cost does not depend on the value; each is tried on a tiny one. */
export const keySteps: Step[] = [
  ...steps(
    { work: 'constant' },
    literally(
      ...['SET c v NX', 'SET a v XX GET', 'SET c v EX 100', 'SET c v KEEPTTL', 'SETNX c v', 'SETEX c 100 v'],
      ...['PSETEX c 100000 v', 'MGET a b c', 'MSET c v d w', 'SET c v; GETDEL c', 'STRLEN a', 'INCR n', 'DECR n'],
      ...['INCRBY n 1000', 'DECRBY n 1000', 'SET c v; DEL c', 'SET c v; UNLINK c', 'EXISTS a', 'TYPE a', 'DBSIZE'],
      ...[
        'RENAME a c; RENAME c a',
        'RENAMENX a c; RENAMENX c a',
        'EXPIRE a 100',
        'PEXPIRE a 100000',
        'TTL a',
        'PTTL a',
      ],
      ...[`EXPIREAT a ${FAR_DEADLINE}; EXPIRETIME a`, `PEXPIREAT a ${FAR_DEADLINE}000; PEXPIRETIME a`],
      ...['EXPIRE a 100 NX; PERSIST a', 'KEYS a*', 'SET c v; FLUSHDB', 'SET c v; FLUSHALL', 'PING', 'ECHO v'],
      ...['SELECT 0', 'CLIENT SETNAME v; CLIENT GETNAME', 'CLIENT SETINFO LIB-NAME v', 'RESET', 'WATCH a; UNWATCH'],
      ...['MULTI; SETBIT a 1 1; GETBIT a 1; EXEC', 'MULTI; DISCARD', 'CONFIG GET maxmemory', 'CONFIG SET maxmemory 0'],
    ),
  ),
  ...steps(
    { work: 'constant', varies: true },
    literally(
      ...['SCAN 0', 'RANDOMKEY', 'MEMORY USAGE a', 'OBJECT ENCODING a', 'TIME', 'HELLO 2', 'CLIENT ID', 'CLIENT LIST'],
      ...['COMMAND COUNT', 'COMMAND INFO setbit', 'COMMAND DOCS setbit', 'INFO', 'LASTSAVE'],
    ),
  ),
];

const CYCLE_COMMANDS = 1024;
const SHORTEST_CYCLE = 16;

/** The step, repeated with new random arguments; only 16 times if each carries the whole value or many arguments. */
export function cycleOf(step: Step, operands: Operands): Command[] {
  const first = step.commands(operands);
  const isBulky = first.some((command) => command.length > 100 || command.includes(operands.value));
  const repeats = isBulky ? SHORTEST_CYCLE : CYCLE_COMMANDS / first.length;
  return [...times(repeats, () => step.commands(operands))].flat();
}
