package dev.shuffled.spark.internal.wire;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** A real daemon on loopback, from bin/shuffled. */
public final class TestDaemon implements AutoCloseable {
  private static final Path BINARY = Path.of("../bin/shuffled");
  private static final Pattern SERVING = Pattern.compile("127\\.0\\.0\\.1:(\\d+).*\"serving\"");

  private final Path data;
  private final Path log;
  private final List<String> flags;
  private int port;
  private Process process;

  public TestDaemon(Path parent, String... flags) throws Exception {
    Path home = Files.createTempDirectory(parent, "daemon");
    data = home.resolve("data");
    log = home.resolve("log");
    this.flags = List.of(flags);
    start();
  }

  /** Starts it, on the port that it had before. */
  public void start() throws Exception {
    if (!Files.isExecutable(BINARY)) {
      throw new IllegalStateException("these tests need bin/shuffled: run make build");
    }
    List<String> command = new ArrayList<>(
        List.of(BINARY.toString(), "serve", "--listen=127.0.0.1:" + port, "--admin=off", "--log-format=json", "--data-dir=" + data));
    command.addAll(flags);
    process = new ProcessBuilder(command).redirectError(log.toFile()).start();
    await(() -> SERVING.matcher(Files.readString(log)).find() || !process.isAlive());
    Matcher serving = SERVING.matcher(Files.readString(log));
    if (!serving.find()) {
      throw new IllegalStateException("the daemon did not start: " + Files.readString(log));
    }
    port = Integer.parseInt(serving.group(1));
  }

  public void kill() {
    process.destroyForcibly().onExit().join();
  }

  public Daemon daemon() {
    return new Daemon("127.0.0.1", "127.0.0.1", port);
  }

  public String address() {
    return "127.0.0.1:" + port;
  }

  /** Returns its files whose names end so. */
  public List<Path> files(String suffix) throws IOException {
    try (Stream<Path> all = Files.list(data)) {
      return all.filter(file -> file.toString().endsWith(suffix)).sorted().toList();
    }
  }

  public void wipe() throws IOException {
    for (Path file : files("")) {
      Files.delete(file);
    }
  }

  /** Flips a bit so far through a file, from 0 to 1. */
  public static void damage(Path file, double fraction) throws IOException {
    try (RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      long at = (long) (open.length() * fraction);
      open.seek(at);
      int flipped = open.read() ^ 1;
      open.seek(at);
      open.write(flipped);
    }
  }

  /** Waits for something that another process does. */
  public static void await(Callable<Boolean> condition) throws Exception {
    for (long deadline = System.nanoTime() + 60_000_000_000L; !condition.call(); Thread.sleep(10)) {
      if (System.nanoTime() > deadline) {
        throw new AssertionError("it did not happen within a minute");
      }
    }
  }

  @Override
  public void close() {
    kill();
  }
}
