import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisPubSub;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.Response;
import redis.clients.jedis.Transaction;
import redis.clients.jedis.util.JedisClusterCRC16;

final class JedisDriver {
  static void start(int port, List<String> tags) {
    var client = RedisClusterClient.create(new HostAndPort(Driver.HOST, port));
    checkFeatures(client);
    for (String tag : tags) {
      Driver.startTasks(
          tag,
          key -> client.set(key, "value"),
          key -> client.eval(Driver.SCRIPT, List.of(key), List.of("value")),
          (command, name, owner, number) -> {
            var words = new CommandArguments(command::getBytes).key(name).add(owner).add(number);
            return (Long) client.executeCommand(words);
          });
    }
  }

  private static void checkFeatures(RedisClusterClient client) {
    var reads = new HashMap<String, Response<String>>();
    try (var pipeline = client.pipelined()) {
      for (int n = 0; n < 30; n++) {
        String key = "key:" + n;
        pipeline.set(key, key);
        reads.put(key, pipeline.get(key));
      }
    }
    reads.forEach((key, read) -> Driver.expect(read.get(), key));

    // The cluster client leaves transactions to the connection of a slot.
    try (var connection = client.getConnectionFromSlot(JedisClusterCRC16.getSlot("{t}"))) {
      var transaction = new Transaction(connection);
      transaction.incr("{t}a");
      transaction.incrBy("{t}b", 2);
      Driver.expect(transaction.exec(), List.of(1L, 2L));
    }

    var message = new CompletableFuture<String>();
    var subscriber =
        new JedisPubSub() {
          @Override
          public void onSubscribe(String channel, int count) {
            client.publish(channel, "hello");
          }

          @Override
          public void onMessage(String channel, String text) {
            message.complete(text);
            unsubscribe();
          }
        };
    client.subscribe(subscriber, "news");
    Driver.expect(message.join(), "hello");
  }
}
