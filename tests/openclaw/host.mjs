// Loads the installed plugin as OpenClaw does, and makes the calls that arrive as lines of JSON.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [stateDir, config] = process.argv.slice(2);
const plugin = await import(pathToFileURL(`${stateDir}/ctxfold/plugin/index.js`));
const hooks = {};
const log = [];
let makeEngine, makeTool, engine, revision;
let last = [];

plugin.default({
  pluginConfig: JSON.parse(config),
  config: { plugins: { slots: { contextEngine: "ctxfold" } } },
  logger: { warn: (line) => log.push(line), error: (line) => log.push(line) },
  runtime: {
    state: { resolveStateDir: () => stateDir },
    agent: { session: { getSessionEntry: () => ({ lifecycleRevision: revision }) } },
  },
  on: (name, hook) => (hooks[name] = hook),
  registerTool: (factory) => (makeTool = factory),
  registerContextEngine: (_, factory) => (makeEngine = factory),
});

const calls = {
  begin(params) {
    revision = params.revision;
    engine = makeEngine({});
  },
  async start(params) {
    const { messages } = await engine.assemble({ ...params, availableTools: new Set(params.availableTools) });
    last = messages;
    calls.own = params.messages;
    return messages;
  },
  llmInput: (params) => hooks.llm_input(params, params),
  // Before each request OpenClaw asks again, with the first answer in place of the history.
  async again({ pending = [], ...params }) {
    const availableTools = new Set(params.availableTools);
    const { messages } = await engine.assemble({ ...params, availableTools, messages: [...last, ...pending] });
    return { messages, own: messages.map((message) => calls.own.indexOf(message)) };
  },
  end: (params) => hooks.session_end(params, params),
  commit: (params) => engine.commitTurn(params),
  compact: (params) => engine.compact(params),
  tool: (params) => makeTool(params),
  recall: async (params) => (await makeTool(params).execute("id", params.input)).content[0].text,
  log: () => log.splice(0),
};

for await (const line of createInterface(process.stdin)) {
  const [name, params] = JSON.parse(line);
  console.log(JSON.stringify((await calls[name](params)) ?? null));
}
