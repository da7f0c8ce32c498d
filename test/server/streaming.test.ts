import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { open } from '../../src/index.js';
import { scratchFolder } from '../support/folders.js';
import { until } from '../support/peers.js';
import { Random } from '../support/random.js';
import { encodeCommands } from '../support/resp.js';
import { infoOf, serve } from '../support/serving.js';

/** A client that sends these commands and reads nothing until it is iterated. */
async function slowReader(port: number, commands) {
  const socket = connect(port, '127.0.0.1');
  onTestFinished(() => void socket.destroy());
  socket.end(encodeCommands(commands));
  await once(socket, 'readable');
  return socket;
}

it('a GET of 512 MiB streams the value as it was, and clients that stop reading cost little', async () => {
  const { server, client } = await serve();
  await client.call('FB.SETBITS', 'k', 1, 0, 2 ** 31, 2 ** 32 - 1);
  const before = await infoOf(client);
  const readers = [];
  for (let i = 0; i < 4; i++) readers.push(await slowReader(server.port, [['GET', 'k'], ['PING']]));
  await client.callAll([
    ['SETBIT', 'k', 2 ** 31, 0],
    ['SETBIT', 'k', 4e9, 1],
    ['DEL', 'k'],
  ]);
  expect(Number((await infoOf(client)).used_memory_rss) - Number(before.used_memory_rss)).toBeLessThan(100e6);

  const zeros = Buffer.alloc(2 ** 24);
  let position = 0;
  let text = '';
  for await (const chunk of readers[0]) {
    if (!chunk.equals(zeros.subarray(0, chunk.length))) {
      text += chunk
        .toString('latin1')
        .replace(/\0*([^\0]*)/g, (all, found, at) =>
          found ? `@${position + at + all.length - found.length}:${found}` : '',
        );
    }
    position += chunk.length;
  }
  expect(text.replace(/@53687092[4-9]:|@5368709[3-9]\d:/g, '')).toBe(
    `@0:$536870912\r\n\x80@${12 + 2 ** 28}:\x80@${11 + 2 ** 29}:\x01\r\n+PONG\r\n`,
  );
  for (const reader of readers) reader.destroy();
  await until(async () => (await infoOf(client)).used_memory === '0');
});

it('a reply is not built for a client that has gone', async () => {
  const { server, client } = await serve();
  await client.call('SETBIT', 'k', 2 ** 32 - 1, 1);
  const before = await infoOf(client);
  (await slowReader(server.port, [['GET', 'k']])).destroy();
  let after = before;
  await until(async () => {
    after = await infoOf(client);
    return after.connected_clients === '1';
  });
  expect(Number(after.used_memory_rss) - Number(before.used_memory_rss)).toBeLessThan(100e6);
});

it('a client may send a long pipeline before it reads, without the replies piling up', async () => {
  const { server, client } = await serve();
  await client.call('SET', 'k', new Random(1, 'value').bytes(50_000));
  const reader = await slowReader(server.port, [...Array(4000).fill(['GET', 'k']), ['SET', 'done', 1]]);
  expect(await client.call('EXISTS', 'done')).toBe(0);
  let bytes = 0;
  for await (const chunk of reader) bytes += chunk.length;
  expect([bytes, await client.call('EXISTS', 'done')]).toEqual([4000 * 50_010 + 5, 1]);
});

it('long replies of every kind arrive whole and in order', async () => {
  const { client } = await serve();
  const random = new Random(1, 'long');
  const value = random.bytes(700_000).toString('latin1');
  const offsets = [...new Set(random.offsets(90_000, 2 ** 32).sort())];
  await client.callAll([
    ['SET', 'v', value],
    ['SET', 'w', value.slice(0, 3000)],
    ['FB.SETBITS', 'ids', 1, ...offsets],
  ]);
  const [, , , , , replies] = await client.callAll([
    ['MULTI'],
    ['MGET', 'v', ...Array(1000).fill('w')],
    ['BITRANGEINTARRAY', 'ids', 0, -1],
    ['ECHO', value],
    ['FLUSHALL'],
    ['EXEC'],
  ]);
  expect(replies).toEqual([[value, ...Array(1000).fill(value.slice(0, 3000))], offsets, value, 'OK']);
  expect((await infoOf(client)).used_memory).toBe('0');
});

it('a pipeline over a large database, which is read ahead, runs in order up to a malformed request', async () => {
  const { client } = await serve();
  const names = Array.from({ length: 120_000 }, (_, i) => `key:${i}`);
  await client.callAll(names.map((name, i) => ['SET', name, i]));
  expect(await client.callAll(names.map((name) => ['INCR', name]))).toEqual(names.map((_, i) => i + 1));
  const reads = encodeCommands(names.slice(0, 30).map((name) => ['STRLEN', name]));
  const replies = await client.exchange(Buffer.concat([reads, Buffer.from('*2\r\n$3\r\nGET\r\n!')]), 32);
  expect([replies.length, replies[29], replies[30]]).toEqual([
    31,
    ':2\r\n',
    "-ERR Protocol error: expected '$', got '!'\r\n",
  ]);
});

it('requests that are read ahead keep their keys apart through SELECT, MULTI, SAVE, long replies and the log', async () => {
  const args = ['--dir', scratchFolder(), '--fsync', 'everysec'];
  const { server, client } = await serve(args);
  const db = open();
  const random = new Random(1, 'ahead');
  const name = () => `key:${random.below(random.pick([3, 110_000]))}`;
  const filling = Array.from({ length: 110_000 }, (_, i) => ['SET', `key:${i}`, `${i}`]);
  const steps = () => [
    [['APPEND', name(), 'x']],
    [['SETBIT', name(), 3, 1]],
    [['MSET', name(), 'm', name(), 'n']],
    [['BITOP', 'OR', name(), name(), name()]],
    [['DEL', name(), name()]],
    [['MGET', ...Array.from({ length: random.pick([2, 300]) }, name)]],
    [
      ['SELECT', 1],
      ['APPEND', name(), 'y'],
      ['SELECT', 0],
    ],
    [['MULTI'], ['APPEND', name(), 'z'], ['GET', name()], ['EXEC']],
    [random.chance(0.02) ? ['GET', 'long'] : ['PING']],
  ];
  const commands = [...filling, ['SET', 'long', 'l'.repeat(200_000)]];
  for (let i = 0; i < 4000; i++) commands.push(...random.pick(steps()));
  const asText = (reply) => (Array.isArray(reply) ? reply.map(asText) : Buffer.isBuffer(reply) ? `${reply}` : reply);
  const saveAt = commands.findIndex(([command], i) => i > 112_000 && command === 'PING');
  const replies = await client.callAll(commands.toSpliced(saveAt, 0, ['SAVE']));
  expect(replies.toSpliced(saveAt, 1)).toEqual(commands.map((command) => asText(db.call(...command))));

  await server.stop('SIGTERM');
  const reads = filling.map(([, key]) => ['GET', key]);
  expect(await (await serve(args)).client.callAll(reads)).toEqual(reads.map((read) => asText(db.call(...read))));
});

it('a request that was read ahead of a RESET is refused, and does not run after the next AUTH', async () => {
  const { client } = await serve(['--no-persist', '--requirepass', 'secret']);
  await client.callAll([['AUTH', 'secret'], ...Array.from({ length: 110_000 }, (_, i) => ['SET', `key:${i}`, i])]);
  const reads = Array.from({ length: 20 }, (_, i) => ['STRLEN', `key:${i + 10}`]);
  const commands = [...reads, ['RESET'], ['INCR', 'n'], ['AUTH', 'secret'], ['EXISTS', 'n'], ...reads];
  const lengths = reads.map(() => ':2\r\n');
  expect(await client.exchange(encodeCommands(commands), commands.length)).toEqual([
    ...lengths,
    ...['+RESET\r\n', '-NOAUTH Authentication required.\r\n', '+OK\r\n', ':0\r\n'],
    ...lengths,
  ]);
});
