import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.masterreplica.MasterReplica;
import java.util.List;
import java.util.Map;
import org.redisson.Redisson;
import org.redisson.config.Config;

/** The libraries' ways of finding a master through Sentinel. */
final class SentinelDriver {
  private static final String MASTER = "mymaster";

  /** A plain connection asks only when it connects; the other kind listens for events. */
  static void startLettuce(int port, List<String> tags, boolean knowsReplicas) {
    var uri = RedisURI.Builder.sentinel(Driver.HOST, port, MASTER).build();
    var client = RedisClient.create();
    var commands =
        (knowsReplicas ? MasterReplica.connect(client, StringCodec.UTF8, uri) : client.connect(uri))
            .sync();
    commands.mset(Map.of("a", "1", "b", "2"));
    Driver.expect(commands.del("a", "b"), 2L);
    for (String tag : tags) {
      Driver.task(tag + "write", Driver.writing(tag, key -> commands.set(key, "value")));
      Driver.task(
          tag + "script",
          Driver.writing(
              tag,
              key -> {
                String[] keys = {key, "other"};
                commands.eval(Driver.SCRIPT, ScriptOutputType.STATUS, keys, "value");
              }));
    }
  }

  static void startRedisson(int port, List<String> tags) {
    var config = new Config();
    String address = "redis://" + Driver.HOST + ":" + port;
    config.useSentinelServers().setMasterName(MASTER).addSentinelAddress(address);
    var client = Redisson.create(config);
    for (String tag : tags) {
      Driver.task(tag + "write", Driver.writing(tag, key -> client.getBucket(key).set("value")));
    }
  }
}
