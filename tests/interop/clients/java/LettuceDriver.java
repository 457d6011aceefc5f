import io.lettuce.core.RedisFuture;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.ObjectOutput;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CompletableFuture;

final class LettuceDriver {
  private record Keyword(String text) implements ProtocolKeyword {
    @Override
    public byte[] getBytes() {
      return text.getBytes();
    }

    @Override
    public String toString() {
      return text;
    }
  }

  static void start(int port, List<String> tags) {
    var client = RedisClusterClient.create(RedisURI.create(Driver.HOST, port));
    var connection = client.connect();
    checkFeatures(client, connection);
    var commands = connection.sync();
    for (String tag : tags) {
      Driver.startTasks(
          tag,
          key -> commands.set(key, "value"),
          key -> commands.eval(Driver.SCRIPT, ScriptOutputType.STATUS, new String[] {key}, "value"),
          (command, name, owner, number) -> {
            var words = new CommandArgs<>(StringCodec.UTF8).addKey(name).add(owner).add(number);
            var output = new ObjectOutput<>(StringCodec.UTF8);
            return (Long) commands.dispatch(new Keyword(command), output, words);
          });
    }
  }

  private static void checkFeatures(
      RedisClusterClient client, StatefulRedisClusterConnection<String, String> connection) {
    var reads = new HashMap<String, RedisFuture<String>>();
    for (int n = 0; n < 30; n++) {
      String key = "key:" + n;
      connection.async().set(key, key);
      reads.put(key, connection.async().get(key));
    }
    reads.forEach((key, read) -> Driver.expect(read.toCompletableFuture().join(), key));

    // The cluster client leaves transactions to the connection of a node.
    var owner = connection.getPartitions().getMasterBySlot(SlotHash.getSlot("{t}"));
    var node = connection.getConnection(owner.getNodeId()).sync();
    node.multi();
    node.incr("{t}a");
    node.incrby("{t}b", 2);
    Driver.expect(node.exec().stream().toList(), List.of(1L, 2L));

    var message = new CompletableFuture<String>();
    try (var subscriber = client.connectPubSub()) {
      subscriber.addListener(
          new RedisPubSubAdapter<String, String>() {
            @Override
            public void message(String channel, String text) {
              message.complete(text);
            }
          });
      subscriber.sync().subscribe("news");
      connection.sync().publish("news", "hello");
      Driver.expect(message.join(), "hello");
    }
  }
}
