// Drives go-redis, as tests/interop/drivers.rs describes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const pause = 50 * time.Millisecond

var (
	ctx      = context.Background()
	script   = redis.NewScript("return redis.call('SET', KEYS[1], ARGV[1])")
	keyCount atomic.Int64
	errBusy  = errors.New("the lock is taken")
)

func main() {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{"127.0.0.1:" + os.Args[2]}})
	checkFeatures(client)
	for _, tag := range os.Args[3:] {
		write := writing(tag, func(key string) error { return client.Set(ctx, key, "value", 0).Err() })
		task(tag+"write", write)
		task(tag+"script", writing(tag, func(key string) error {
			return script.Run(ctx, client, []string{key}, "value").Err()
		}))
		for _, owner := range []string{"first", "second"} {
			task(tag+"native", func() error { return lock(client, tag+"native", owner, write) })
		}
	}
	fmt.Println("ready")
	must(io.ReadAll(os.Stdin))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func expect[T comparable](actual, expected T) {
	if actual != expected {
		log.Panicf("expected %v, got %v", expected, actual)
	}
}

func checkFeatures(client *redis.ClusterClient) {
	pipeline, reads := client.Pipeline(), map[string]*redis.StringCmd{}
	for n := range 30 {
		key := fmt.Sprint("key:", n)
		pipeline.Set(ctx, key, key, 0)
		reads[key] = pipeline.Get(ctx, key)
	}
	must(pipeline.Exec(ctx))
	for key, read := range reads {
		expect(read.Val(), key)
	}

	transaction := client.TxPipeline()
	a, b := transaction.Incr(ctx, "{t}a"), transaction.IncrBy(ctx, "{t}b", 2)
	must(transaction.Exec(ctx))
	expect([2]int64{a.Val(), b.Val()}, [2]int64{1, 2})

	subscriber := client.Subscribe(ctx, "news")
	defer subscriber.Close()
	must(subscriber.Receive(ctx))
	must(client.Publish(ctx, "news", "hello").Result())
	expect(must(subscriber.ReceiveMessage(ctx)).Payload, "hello")
}

func attempt(step func() error) bool {
	time.Sleep(pause)
	err := step()
	if err != nil && err != errBusy {
		fmt.Println("error", err)
	}
	return err == nil
}

func task(name string, step func() error) {
	fmt.Println("task", name)
	go func() {
		for {
			if attempt(step) {
				fmt.Println("done", name)
			}
		}
	}()
}

// writing returns the step that stores a new key.
func writing(tag string, store func(key string) error) func() error {
	return func() error {
		key := fmt.Sprint(tag, keyCount.Add(1))
		err := store(key)
		if err == nil {
			fmt.Println("wrote", key)
		}
		return err
	}
}

func lock(client *redis.ClusterClient, name, owner string, write func() error) error {
	token, err := client.Do(ctx, "LOCK.ACQUIRE", name, owner, 60_000).Int64()
	if err == redis.Nil {
		return errBusy
	} else if err != nil {
		return err
	}
	fmt.Println("enter", name, owner, token)
	// Writing to the lock's shard keeps the holder inside for the length of a failover.
	for !attempt(write) {
	}
	fmt.Println("leave", name, owner)
	return client.Do(ctx, "LOCK.RELEASE", name, owner, token).Err()
}
