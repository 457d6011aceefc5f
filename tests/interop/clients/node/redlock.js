const { Redlock } = require("@sesamecare-oss/redlock");
const { Redis } = require("ioredis");
const { OWNERS, hold, task } = require("./load.js");

module.exports = async (servers, [tag]) => {
  for (const owner of OWNERS) {
    // A client reports each attempt to reach a dead server, which is Redlock's to outvote.
    // Its offline queue would hold up every vote until that server came back.
    const connect = (server) => new Redis({ ...server, enableOfflineQueue: false }).on("error", () => {});
    const redlock = new Redlock(servers.map(connect));
    const name = `${tag}redlock`;
    task(name, async () => {
      // The library throws when the lock stays busy.
      const lock = await redlock.acquire([name], 30_000).catch(() => null);
      if (lock === null) return false;
      await hold(name, owner, "exclusive", async () => true);
      await lock.release();
      return true;
    });
  }
};
