// What the drivers share. tests/interop/drivers/report.rs describes the lines that they print.

const { setTimeout: sleep } = require("node:timers/promises");

const SCRIPT = "return redis.call('SET', KEYS[1], ARGV[1])";
const OWNERS = ["first", "second"];
const PAUSE_MS = 50;

let keyCount = 0;

function reportError(error) {
  console.log(`error ${error}`);
}

async function attempt(step) {
  await sleep(PAUSE_MS);
  return step().catch(reportError);
}

// A step returns whether it did its work.
async function task(name, step) {
  console.log(`task ${name}`);
  for (;;) {
    if (await attempt(step)) console.log(`done ${name}`);
  }
}

// The step that stores a new key with `store`.
function writing(tag, store) {
  return async () => {
    const key = `${tag}${keyCount++}`;
    await store(key);
    console.log(`wrote ${key}`);
    return true;
  };
}

// Work on the lock's shard keeps the holder inside for the length of a failover.
async function hold(lock, owner, grant, work) {
  console.log(`enter ${lock} ${owner} ${grant}`);
  while (!(await attempt(work)));
  console.log(`leave ${lock} ${owner}`);
}

// Starts the tasks of a general client. `send` takes a command whose first argument is its key.
function startTasks(tag, { set, runScript, send }) {
  const write = writing(tag, set);
  task(`${tag}write`, write);
  task(`${tag}script`, writing(tag, runScript));
  const name = `${tag}native`;
  for (const owner of OWNERS) {
    task(name, async () => {
      const token = await send("LOCK.ACQUIRE", name, owner, "60000");
      if (token === null) return false;
      await hold(name, owner, token, write);
      await send("LOCK.RELEASE", name, owner, `${token}`);
      return true;
    });
  }
}

module.exports = { OWNERS, SCRIPT, hold, reportError, startTasks, task };
