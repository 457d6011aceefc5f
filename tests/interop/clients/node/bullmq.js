const { setTimeout: sleep } = require("node:timers/promises");
const { Queue, Worker } = require("bullmq");
const { Cluster } = require("ioredis");
const { reportError, task } = require("./load.js");

const DELAY_MS = 200;
// The worker must keep up on a slow machine.
const MOST_UNPAID = 30;
const OPTIONS = {
  plain: {},
  delayed: { delay: DELAY_MS },
  retried: { attempts: 5, backoff: { type: "fixed", delay: 50 } },
};

// A job that runs too early or too seldom is never paid.
const RAN_AS_ASKED = {
  plain: () => true,
  delayed: (job) => job.processedOn >= job.timestamp + DELAY_MS,
  retried: (job) => job.attemptsMade >= 2,
};

async function startQueue(seeds, tag) {
  const connection = new Cluster(seeds).on("error", reportError);
  const queue = new Queue(tag, { connection }).on("error", reportError);

  console.log(`task ${tag}repeated`);
  let unpaid = 0;
  const work = async (job) => {
    if (job.name === "retried" && job.attemptsMade < 2) throw new Error("not yet");
    if (job.name === "repeated") console.log(`done ${tag}repeated`);
    else if (RAN_AS_ASKED[job.name](job)) {
      console.log(`paid ${tag}${job.id}`);
      unpaid--;
    }
  };
  new Worker(tag, work, { connection }).on("error", reportError);
  await queue.upsertJobScheduler("repeated", { every: DELAY_MS }, { name: "repeated" });

  for (const [name, options] of Object.entries(OPTIONS)) {
    task(`${tag}${name}`, async () => {
      if (unpaid >= MOST_UNPAID) return false;
      const job = await queue.add(name, {}, options);
      unpaid++;
      console.log(`owed ${tag}${job.id}\nwrote ${queue.toKey(job.id)}`);
      return sleep(DELAY_MS, true);
    });
  }
}

module.exports = (seeds, tags) => Promise.all(tags.map((tag) => startQueue(seeds, tag)));
