import java.io.OutputStream;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** Drives a library for Java, as tests/interop/drivers.rs describes. */
final class Driver {
  static final String HOST = "127.0.0.1";
  static final String SCRIPT = "return redis.call('SET', KEYS[1], ARGV[1])";
  static final List<String> OWNERS = List.of("first", "second");

  private static final long PAUSE_MS = 50;
  /** A holder may wait out Lettuce's timeout of a minute, and must not outstay its lease. */
  private static final long LEASE_MS = 600_000;
  private static final AtomicLong KEY_COUNT = new AtomicLong();

  /** Returns whether it did its work. */
  interface Step extends Callable<Boolean> {}

  /** Sends a LOCK command, and returns its integer or null. */
  interface LockCommand {
    Long send(String command, String name, String owner, long number);
  }

  public static void main(String[] arguments) {
    int port = Integer.parseInt(arguments[1]);
    List<String> tags = List.of(arguments).subList(2, arguments.length);
    // The libraries' threads would keep a failed driver alive.
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          System.exit(1);
        });
    try {
      switch (arguments[0]) {
        case "jedis" -> JedisDriver.start(port, tags);
        case "lettuce" -> LettuceDriver.start(port, tags);
        case "redisson" -> RedissonDriver.start(port, tags, false);
        case "redisson-tuned" -> RedissonDriver.start(port, tags, true);
        case "sentinel-lettuce" -> SentinelDriver.startLettuce(port, tags, false);
        case "sentinel-lettuce-replicas" -> SentinelDriver.startLettuce(port, tags, true);
        case "sentinel-redisson" -> SentinelDriver.startRedisson(port, tags);
        default -> throw new IllegalArgumentException(arguments[0]);
      }
      say("ready");
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (Exception error) {
      throw new AssertionError(error);
    }
    System.exit(0);
  }

  static void say(String line) {
    System.out.print(line + "\n");
  }

  static void expect(Object actual, Object expected) {
    if (!Objects.equals(actual, expected)) {
      throw new AssertionError("expected " + expected + ", got " + actual);
    }
  }

  static boolean attempt(Step step) {
    try {
      Thread.sleep(PAUSE_MS);
      return step.call();
    } catch (Exception error) {
      say("error " + error + (error.getCause() == null ? "" : ", from " + error.getCause()));
      return false;
    }
  }

  static void task(String name, Step step) {
    say("task " + name);
    Runnable repeat =
        () -> {
          while (true) {
            if (attempt(step)) {
              say("done " + name);
            }
          }
        };
    new Thread(repeat).start();
  }

  /** The step that stores a new key. */
  static Step writing(String tag, Consumer<String> store) {
    return () -> {
      String key = tag + KEY_COUNT.incrementAndGet();
      store.accept(key);
      say("wrote " + key);
      return true;
    };
  }

  /** Writing to the lock's shard keeps the holder inside for the length of a failover. */
  static void hold(String lock, String owner, Object grant, Step write) {
    say("enter " + lock + " " + owner + " " + grant);
    while (!attempt(write)) {}
    say("leave " + lock + " " + owner);
  }

  /** Starts the tasks of a general client. */
  static void startTasks(
      String tag, Consumer<String> set, Consumer<String> runScript, LockCommand locks) {
    Step write = writing(tag, set);
    task(tag + "write", write);
    task(tag + "script", writing(tag, runScript));
    String name = tag + "native";
    for (String owner : OWNERS) {
      task(
          name,
          () -> {
            Long token = locks.send("LOCK.ACQUIRE", name, owner, LEASE_MS);
            if (token == null) {
              return false;
            }
            hold(name, owner, token, write);
            locks.send("LOCK.RELEASE", name, owner, token);
            return true;
          });
    }
  }
}
