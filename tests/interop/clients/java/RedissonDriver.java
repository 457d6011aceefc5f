import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RateType;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ShardedSubscriptionMode;

/** The tasks on the keys of one hash tag. */
record RedissonDriver(RedissonClient client, String tag, Driver.Step write) {
  static void start(int port, List<String> tags, boolean isTuned) throws InterruptedException {
    var config = new Config();
    var servers = config.useClusterServers().addNodeAddress("redis://" + Driver.HOST + ":" + port);
    // docs/clients.md says which of Redisson's faults each setting avoids.
    if (isTuned) {
      config.setUseScriptCache(false).setNettyThreads(1);
      config.setCommandMapper(name -> name.equals("WAIT") ? "NO_WAIT" : name);
      servers.setShardedSubscriptionMode(ShardedSubscriptionMode.OFF);
      servers.setScanInterval(1000).setRetryAttempts(12);
    }
    var client = Redisson.create(config);
    for (String tag : tags) {
      var write = Driver.writing(tag, key -> client.getBucket(key).set("value"));
      var driver = new RedissonDriver(client, tag, write);
      driver.startSemaphore();
      driver.startBloomFilter();
      driver.startRateLimiter();
      driver.startWatchdog();
      Driver.OWNERS.forEach(driver::startLocks);
    }
  }

  private void startLocks(String owner) {
    contend(tag + "plain", client.getLock(tag + "plain"), owner, "exclusive");
    contend(tag + "fair", client.getFairLock(tag + "fair"), owner, "exclusive");
    var both = client.getReadWriteLock(tag + "rw");
    if (owner.equals("first")) {
      contend(tag + "rw", both.writeLock(), owner, "exclusive");
    } else {
      contend(tag + "rw", both.readLock(), owner, "shared");
    }

    var fenced = client.getFencedLock(tag + "fenced");
    Driver.task(
        fenced.getName(),
        () -> {
          Long token = fenced.tryLockAndGetToken(10, SECONDS);
          return token != null && holdAndUnlock(fenced.getName(), fenced, owner, token);
        });
  }

  private void contend(String name, RLock lock, String owner, String mode) {
    Driver.task(name, () -> lock.tryLock(10, SECONDS) && holdAndUnlock(name, lock, owner, mode));
  }

  private boolean holdAndUnlock(String name, RLock lock, String owner, Object grant) {
    Driver.hold(name, owner, grant, write);
    lock.unlock();
    return true;
  }

  /** A lock that is held throughout, and is always owed its next renewal. */
  private void startWatchdog() {
    var lock = client.getLock(tag + "watched");
    lock.lock();
    var renewals = new AtomicLong();
    var expiry = new AtomicLong(System.currentTimeMillis() + 30_000);
    Driver.task(
        lock.getName(),
        () -> {
          Driver.say("owed " + lock.getName() + renewals);
          long seen = System.currentTimeMillis() + lock.remainTimeToLive();
          // Renewals are 10 s apart.
          if (seen > expiry.get() + 5_000) {
            expiry.set(seen);
            Driver.say("paid " + lock.getName() + renewals.getAndIncrement());
            Driver.say("owed " + lock.getName() + renewals);
          }
          Driver.expect(lock.tryLock(), false);
          return true;
        });
  }

  private void startSemaphore() {
    var counted = client.getSemaphore(tag + "counted");
    counted.trySetPermits(2);
    Driver.expect(List.of(counted.tryAcquire(2), counted.tryAcquire()), List.of(true, false));
    counted.release();
    Driver.expect(counted.tryAcquire(), true);

    // Only a permit that expires comes back if the reply that granted it is lost.
    var leased = client.getPermitExpirableSemaphore(tag + "leased");
    leased.trySetPermits(1);
    for (String owner : Driver.OWNERS) {
      Driver.task(
          leased.getName(),
          () -> {
            String permit = leased.tryAcquire(10, 60, SECONDS);
            if (permit == null) {
              return false;
            }
            Driver.hold(leased.getName(), owner, "exclusive", write);
            leased.release(permit);
            return true;
          });
    }
  }

  private void startBloomFilter() {
    var filter = client.<Long>getBloomFilter(tag + "bloom");
    Driver.expect(filter.tryInit(100_000, 0.001), true);
    Driver.expect(List.of(filter.add(0L), filter.add(0L)), List.of(true, false));
    var count = new AtomicLong();
    Driver.task(
        filter.getName(),
        () -> {
          long item = count.incrementAndGet();
          filter.add(item);
          // A replica answers, and may lag.
          while (!Driver.attempt(() -> filter.contains(item))) {}
          Driver.expect(filter.contains(-1L), false);
          return true;
        });
  }

  private void startRateLimiter() {
    var hourly = client.getRateLimiter(tag + "hourly");
    hourly.trySetRate(RateType.OVERALL, 3, Duration.ofHours(1));
    Driver.expect(hourly.tryAcquire(3), true);
    var brisk = client.getRateLimiter(tag + "brisk");
    brisk.trySetRate(RateType.OVERALL, 2, Duration.ofMillis(100));
    Driver.task(
        brisk.getName(),
        () -> {
          Driver.expect(hourly.tryAcquire(), false);
          return brisk.tryAcquire();
        });
  }
}
