const assert = require("node:assert/strict");
const { once } = require("node:events");
const { Cluster } = require("ioredis");
const { SCRIPT, reportError, startTasks } = require("./load.js");

async function checkFeatures(client) {
  for (let n = 0; n < 30; n++) {
    const key = `key:${n}`;
    const replies = await client.pipeline().set(key, key).get(key).exec();
    assert.deepEqual(replies.flat(), [null, "OK", null, key]);
  }
  const counts = await client.multi().incr("{t}a").incrby("{t}b", 2).exec();
  assert.deepEqual(counts.flat(), [null, 1, null, 2]);

  const subscriber = client.duplicate();
  await subscriber.subscribe("news");
  const message = once(subscriber, "message");
  await client.publish("news", "hello");
  assert.deepEqual(await message, ["news", "hello"]);
  subscriber.disconnect();
}

module.exports = async (seeds, tags) => {
  const client = new Cluster(seeds).on("error", reportError);
  client.defineCommand("store", { numberOfKeys: 1, lua: SCRIPT });
  await checkFeatures(client);
  for (const tag of tags) {
    startTasks(tag, {
      set: (key) => client.set(key, "value"),
      runScript: (key) => client.store(key, "value"),
      send: (...words) => client.call(...words),
    });
  }
};
