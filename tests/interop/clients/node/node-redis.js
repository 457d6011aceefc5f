const assert = require("node:assert/strict");
const { EventEmitter, once } = require("node:events");
const { createCluster } = require("redis");
const { SCRIPT, reportError, startTasks } = require("./load.js");

async function checkFeatures(client) {
  // Commands of one tick are pipelined.
  const keys = Array.from({ length: 30 }, (_, n) => `key:${n}`);
  await Promise.all(keys.map((key) => client.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => client.get(key))), keys);
  assert.deepEqual(await client.multi().incr("{t}a").incrBy("{t}b", 2).exec(), [1, 2]);

  const inbox = new EventEmitter();
  await client.subscribe("news", (text) => inbox.emit("message", text));
  const message = once(inbox, "message");
  await client.publish("news", "hello");
  assert.deepEqual(await message, ["hello"]);
  await client.unsubscribe("news");
}

module.exports = async (seeds, tags) => {
  const client = createCluster({ rootNodes: seeds.map((socket) => ({ socket })) });
  await client.on("error", reportError).connect();
  await checkFeatures(client);
  for (const tag of tags) {
    startTasks(tag, {
      set: (key) => client.set(key, "value"),
      runScript: (key) => client.eval(SCRIPT, { keys: [key], arguments: ["value"] }),
      send: (...words) => client.sendCommand(words[1], false, words),
    });
  }
};
