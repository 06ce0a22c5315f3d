// The Python process, spoken to in lines of JSON. It starts when first needed, and again after it dies or hangs.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

class Lost extends Error {}

export class Child {
  #running = null;
  #count = 0;

  constructor(python, folder) {
    this.command = [python, ["-P", "-m", "ctxfold.integrations.openclaw", folder]];
  }

  // Every request carries all that its answer needs, so a new process can take it over.
  async ask(request, seconds, logger) {
    try {
      return await this.#send(request, seconds, logger);
    } catch (error) {
      if (!(error instanceof Lost)) throw error;
      logger.warn(`ctxfold: ${error.message}; starting it again`);
      return await this.#send(request, seconds, logger);
    }
  }

  #send(request, seconds, logger) {
    const { child, waiting, lose } = (this.#running ??= this.#start(logger));
    const id = ++this.#count;
    const line = JSON.stringify({ ...request, id }, (_, value) => (value instanceof Set ? [...value] : value));
    const timer = setTimeout(lose, seconds * 1000, `gave no answer in ${seconds} s`);
    return new Promise((resolve, reject) => {
      waiting.set(id, { resolve, reject });
      child.stdin.write(`${line}\n`);
    }).finally(() => {
      clearTimeout(timer);
      waiting.delete(id);
    });
  }

  #start(logger) {
    const child = spawn(...this.command, { windowsHide: true });
    const waiting = new Map();
    const lose = (cause) => {
      if (this.#running?.child === child) this.#running = null;
      child.kill("SIGKILL");
      for (const { reject } of waiting.values()) reject(new Lost(`${this.command[0]} ${cause}`));
    };
    child.on("error", (error) => lose(`did not start (${error.code}): run "ctxfold openclaw install" again`));
    child.on("exit", (code, signal) => lose(`ended with ${signal ?? `code ${code}`}`));
    child.stdin.on("error", () => {}); // one of the two above gives the cause
    createInterface(child.stderr).on("line", (line) => logger.warn(`ctxfold: ${line}`));
    createInterface(child.stdout).on("line", (line) => {
      try {
        const { id, error, answer } = JSON.parse(line);
        error === undefined ? waiting.get(id)?.resolve(answer) : waiting.get(id)?.reject(new Error(error));
      } catch {
        logger.warn(`ctxfold: ${line.slice(0, 200)}`); // something printed while Python started
      }
    });
    // Only the timer of a request keeps OpenClaw alive. The child ends when its input closes.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref();
    return { child, waiting, lose };
  }
}
