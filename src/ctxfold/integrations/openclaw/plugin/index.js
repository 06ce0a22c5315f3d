// Hands OpenClaw's calls to ctxfold. Nothing here may throw: OpenClaw would stop using the engine until it restarts.

import { join } from "node:path";

import { Child } from "./child.js";
import installed from "./installed.js"; // written by `ctxfold openclaw install`

const DEFAULT_TIMEOUT_SECONDS = 60;
const BYTES_PER_TOKEN = 3;

// OpenClaw loads several copies of a plugin into one process.
const shared = (globalThis[Symbol.for("ctxfold.openclaw")] ??= { children: new Map(), frames: new Map() });

export default function register(api) {
  const { timeout, ...settings } = api.pluginConfig ?? {};
  const seconds = timeout > 0 ? Math.min(timeout, 86400) : DEFAULT_TIMEOUT_SECONDS;

  async function ask(action, { sessionId, sessionKey }, request) {
    const folder = join(api.runtime.state.resolveStateDir(), "ctxfold");
    const name = join(installed.python, folder);
    if (!shared.children.has(name)) shared.children.set(name, new Child(installed.python, folder));
    // /new and /reset keep a session's id, and change this.
    const revision = sessionKey && api.runtime.agent.session.getSessionEntry({ sessionKey })?.lifecycleRevision;
    const session = { id: sessionId, key: sessionKey, revision };
    return shared.children.get(name).ask({ action, session, settings, ...request }, seconds, api.logger);
  }

  api.registerContextEngine("ctxfold", () => engine(ask, api.logger));
  if (api.config?.plugins?.slots?.contextEngine !== "ctxfold") return;

  api.on("llm_input", ({ systemPrompt, tools = [] }, context) => {
    const definitions = tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
    shared.frames.set(nameOf(context), { system: systemPrompt, tools: definitions });
  });
  api.on("session_end", async (event) => {
    if (event.reason !== "deleted") return;
    await ask("delete", event).catch(({ message }) =>
      api.logger.error(`ctxfold: ${message}. Session ${event.sessionId} is still in its store.`),
    );
  });
  api.registerTool((context) => (context.sessionId ? recallTool(ask, context) : null), { name: installed.tool.name });
}

function engine(ask, logger) {
  const turns = new Map(); // OpenClaw makes an engine for each turn

  return {
    info: {
      id: "ctxfold",
      name: "ctxfold",
      ownsCompaction: true,
      transcriptSemantics: {
        currentTurnFence: "before-current-turn-entry-v1",
        turnAdvancementIdempotency: "atomic-idempotent-v1",
      },
    },

    async ingest() {
      return { ingested: false }; // every `assemble` brings the history
    },

    // Called as a turn starts, and again before each request, then with our own answer in place of the history.
    async assemble(params) {
      const name = nameOf(params);
      const { messages, prompt, tokenBudget, availableTools, model, runtimeSettings } = params;
      const call = { messages: [...messages], prompt, tokenBudget, availableTools, model, runtimeSettings };
      const embedded = runtimeSettings?.executionHost?.id === "openclaw-embedded";
      const again = turns.has(name) && embedded && runtimeSettings.limits?.maxOutputTokens == null;
      const request = turns.get(name)?.request ?? prompt; // a retry has a prompt of OpenClaw's own
      const turn = again ? { ...turns.get(name), latest: call } : { first: call, request };
      turn.frame = shared.frames.get(name) ?? turn.frame;
      shared.frames.delete(name);
      turns.set(name, turn);
      try {
        if (!turn.failed) {
          const answer = await ask("assemble", params, { turn });
          const own = [...turn.first.messages, ...(turn.latest?.messages ?? [])];
          const sent = answer.messages.map((item) => (typeof item === "number" ? own[item] : item));
          return { messages: sent, estimatedTokens: answer.tokens };
        }
      } catch (error) {
        turn.failed = true; // or every step of a tool loop would wait out the timeout
        logger.error(`ctxfold: ${error.message}. This turn goes on without it.`);
      }
      return newestTurns(messages, again ? turn.first.tokenBudget : tokenBudget);
    },

    async commitTurn(params) {
      const turn = turns.get(nameOf(params));
      if (turn && !turn.failed && !params.isHeartbeat) {
        await ask("commit", params, { turn, accepted: params.messages }).catch((error) =>
          logger.warn(`ctxfold: ${error.message}. The turn will be stored with the next one.`),
        );
      }
      return { status: "committed" };
    },

    async compact(params) {
      const { tokenBudget, runtimeSettings, runtimeContext } = params;
      const model = runtimeSettings?.model?.resolved;
      const request = { window: tokenBudget, model, trigger: runtimeContext?.trigger };
      return ask("compact", params, request).catch(({ message }) => ({ ok: false, compacted: false, reason: message }));
    },
  };
}

function recallTool(ask, context) {
  return {
    ...installed.tool,
    label: "Recall history",
    catalogMode: "direct-only", // or Tool Search hides it from the model
    async execute(_, input) {
      const text = await ask("recall", context, { input }).catch((error) => `Error: ${error.message}`);
      return { content: [{ type: "text", text }], details: {} };
    },
  };
}

// For when Python cannot answer: as many whole turns as fit, and at least one.
function newestTurns(messages, tokenBudget = Infinity) {
  let start = messages.length;
  let estimatedTokens = 0;
  for (let index = messages.length - 1, tokens = 0; index >= 0; index--) {
    const message = messages[index];
    tokens += Math.ceil(Buffer.byteLength(JSON.stringify(message.content ?? message)) / BYTES_PER_TOKEN);
    if (tokens > tokenBudget && start < messages.length) break;
    if (index === 0 || message.role === "user") [start, estimatedTokens] = [index, tokens];
  }
  return { messages: messages.slice(start), estimatedTokens };
}

function nameOf({ sessionKey, sessionId }) {
  return `${sessionKey} ${sessionId}`;
}
