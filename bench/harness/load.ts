/** The load generator: pre-rendered requests out, replies counted in place. */
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Command, encodeCommands, inGroups } from '../../test/support/resp.js';
import { ReplyScanner } from '../../test/support/resp-scanner.js';

export const CONNECTIONS = 50;

/** Every connection reads into this, and is done with it before the next read. */
const readBuffer = Buffer.allocUnsafe(1 << 20);

/** Requests of `depth` commands each. */
export interface Pipelines {
  depth: number;
  requests: Buffer[];
}

/** Commands that do not fill the last pipeline are left out. */
export function renderPipelines(commands: Iterable<Command>, depth: number): Pipelines {
  const requests: Buffer[] = [];
  for (const group of inGroups(commands, depth)) if (group.length === depth) requests.push(encodeCommands(group));
  return { depth, requests };
}

/** Node's streams would make the generator the limit, so they only take what the socket has no room for. */
function directWriter(socket: Socket): (request: Buffer) => void {
  const { fd } = (socket as unknown as { _handle: { fd: number } })._handle;
  return (request) => {
    let written = 0;
    try {
      if (socket.writableLength === 0 && !socket.destroyed) written = writeSync(fd, request);
    } catch {
      // The stream waits if the socket is only full, and reports anything else.
    }
    if (written < request.length) socket.write(request.subarray(written));
  };
}

/** Connections to one server that go round `pipelines`. An error reply or a lost connection fails the run. */
export class Load {
  private readonly sockets: Socket[] = [];
  private readonly writers: ((request: Buffer) => void)[] = [];
  private nextRequest = 0;
  private onReplies: (connection: number, count: number) => void = () => {};
  private fail: (error: Error) => void = () => {};

  private constructor(private readonly pipelines: Pipelines) {}

  static async connect(port: number, pipelines: Pipelines, connections = CONNECTIONS): Promise<Load> {
    const load = new Load(pipelines);
    await Promise.all(Array.from({ length: connections }, () => load.addConnection(port)));
    return load;
  }

  /**
   * Closed loop: each connection sends its next pipeline when the last is answered, and at least one.
   * Gives commands a second, over the whole time until the last reply.
   */
  saturate(seconds: number): Promise<number> {
    const { depth } = this.pipelines;
    const awaited = this.sockets.map(() => depth);
    let busyConnections = this.sockets.length;
    let answered = 0;
    const start = performance.now();
    return new Promise((resolve, reject) => {
      this.fail = reject;
      this.onReplies = (connection, count) => {
        awaited[connection] -= count;
        if (awaited[connection] > 0) return;
        answered += depth;
        awaited[connection] = depth;
        const elapsed = (performance.now() - start) / 1000;
        if (elapsed < seconds) this.send(connection);
        else if (--busyConnections === 0) resolve(answered / elapsed);
      };
      for (const connection of this.sockets.keys()) this.send(connection);
    });
  }

  /**
   * Open loop, for pipelines of one: sends `rate` commands a second until `work` settles, and gives each latency in ms.
   * A latency starts when the command was due, so a stall counts against every command that it holds up.
   */
  async pace(rate: number, work: Promise<unknown>): Promise<number[]> {
    const connections = this.sockets.length;
    const latencies: number[] = [];
    const oldestUnanswered = [...this.sockets.keys()];
    const start = performance.now();
    const dueAt = (command: number) => start + (command * 1000) / rate;
    let failure: Error | undefined;
    let isSending = true;
    this.fail = (error) => (failure ??= error);
    work.catch(this.fail).then(() => (isSending = false));
    this.onReplies = (connection, count) => {
      for (const now = performance.now(); count > 0; count--) {
        latencies.push(now - dueAt(oldestUnanswered[connection]));
        oldestUnanswered[connection] += connections;
      }
    };
    for (let sent = 0; isSending || latencies.length < sent; await nextTurn()) {
      if (failure) throw failure;
      for (const now = performance.now(); isSending && dueAt(sent) <= now; sent++) this.send(sent % connections);
    }
    if (failure) throw failure;
    return latencies;
  }

  close(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  private send(connection: number): void {
    const { requests } = this.pipelines;
    this.writers[connection](requests[this.nextRequest]);
    if (++this.nextRequest === requests.length) this.nextRequest = 0;
  }

  private async addConnection(port: number): Promise<void> {
    const connection = this.sockets.length;
    const scanner = new ReplyScanner();
    const callback = (length: number) => {
      const count = scanner.scan(readBuffer, length);
      if (scanner.errors === 0) this.onReplies(connection, count);
      else this.fail(new Error(`error reply: ${readBuffer.toString('latin1', 0, length).match(/-[A-Z].*/)}`));
      return true;
    };
    const socket = connect({ port, host: '127.0.0.1', noDelay: true, onread: { buffer: readBuffer, callback } });
    socket.on('error', (error) => this.fail(error));
    socket.on('end', () => this.fail(new Error('the server closed a connection')));
    this.sockets.push(socket);
    await once(socket, 'connect');
    this.writers.push(directWriter(socket));
  }
}
