import type { Args } from '../../commands/args.js';
import type { Family } from '../../commands/command.js';
import type { Command } from '../../commands/table.js';
import type { Client } from '../client.js';
import type { RespWriter } from '../resp-writer.js';
import { type ArgumentDoc, argumentsOf } from './syntax.js';

/** A reply as plain data. A Set holds statuses, and an object is a map. */
type Tree = null | number | string | Set<string> | Tree[] | { [name: string]: Tree };

function write(writer: RespWriter, tree: Tree): void {
  if (tree === null) writer.null();
  else if (typeof tree === 'number') writer.integer(tree);
  else if (typeof tree === 'string') writer.text(tree);
  else if (tree instanceof Set) {
    writer.set(tree.size);
    for (const status of tree) writer.status(status);
  } else if (Array.isArray(tree)) {
    writer.array(tree.length);
    for (const item of tree) write(writer, item);
  } else {
    const names = Object.keys(tree);
    writer.map(names.length);
    for (const name of names) {
      writer.text(name);
      write(writer, tree[name]);
    }
  }
}

const CATEGORIES = {
  bitmap: '@bitmap',
  string: '@string',
  generic: '@keyspace',
  transactions: '@transaction',
  connection: '@connection',
  server: null,
};

function info({ name, arity, flags, group, spec, writes, subcommands }: Command): Tree {
  const access = writes ? '@write' : flags.includes('readonly') ? '@read' : null;
  const categories = [access, CATEGORIES[group], flags.includes('fast') ? '@fast' : '@slow'].filter(
    (category) => category !== null,
  );
  return [name, arity, new Set(flags), ...(spec.keys ?? [0, 0, 0]), new Set(categories), [], [], subcommands.map(info)];
}

function argumentDocs({ flags, arguments: parts, ...rest }: ArgumentDoc): Tree {
  return {
    ...rest,
    ...(flags.length > 0 && { flags: new Set(flags) }),
    ...(parts && { arguments: parts.map(argumentDocs) }),
  };
}

const knownDocs = new Map<Command, Tree>();

function docsOf({ name, group, spec, subcommands }: Command): Tree {
  const parts = argumentsOf(spec.syntax, name.split('|').length).map(argumentDocs);
  return {
    summary: spec.summary,
    group,
    ...(parts.length > 0 && { arguments: parts }),
    ...(subcommands.length > 0 && { subcommands: docs(subcommands) }),
  };
}

function docs(commands: readonly (Command | undefined)[]): Tree {
  const byName: Record<string, Tree> = {};
  for (const command of commands) {
    if (command === undefined) continue;
    byName[command.name] = knownDocs.get(command) ?? docsOf(command);
    knownDocs.set(command, byName[command.name]);
  }
  return byName;
}

/** The commands named after the subcommand, or all if none is. */
function named({ table }: Client, args: Args): (Command | undefined)[] {
  if (args.count <= 2) return table.commands;
  return args.lowerCaseFrom(2).map((name) => table.named(name));
}

function replyWithInfo(client: Client, args: Args): void {
  const commands = named(client, args);
  client.server.writer.array(commands.length);
  for (const command of commands) write(client.server.writer, command ? info(command) : null);
}

const flags = 'loading stale';

export const introspectionCommands: Family<Client> = {
  group: 'server',
  commands: [
    { syntax: 'COMMAND', summary: 'Describes every command.', arity: -1, flags, run: replyWithInfo },
    {
      syntax: 'COMMAND INFO [name]...',
      summary: 'Returns the arity, flags and key positions of commands.',
      arity: -2,
      flags,
      run: replyWithInfo,
    },
    {
      syntax: 'COMMAND DOCS [name]...',
      summary: 'Returns the summary and arguments of commands.',
      arity: -2,
      flags,
      run: (client, args) => write(client.server.writer, docs(named(client, args))),
    },
    {
      syntax: 'COMMAND COUNT',
      summary: 'Returns how many commands there are.',
      arity: 2,
      flags,
      run: ({ table }, _args, reply) => reply.integer(table.commands.length),
    },
  ],
};
