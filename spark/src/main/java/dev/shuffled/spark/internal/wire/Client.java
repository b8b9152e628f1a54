package dev.shuffled.spark.internal.wire;

import java.io.IOException;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** What all of a process's connections share, and the requests that are no more than a Hello. */
public final class Client {
  public static final int MAX_CHANNELS = 32768;

  private static final Logger LOG = LoggerFactory.getLogger(Client.class);
  private static final SecureRandom RANDOM = new SecureRandom();
  /** For how long a daemon that could not be reached is a writer's last choice. */
  private static final Duration AVOID = Duration.ofMinutes(1);
  private static final Duration MAX_GRACE = Duration.ofHours(24);

  private final String token;
  private final Tls tls;
  private final Duration timeout;
  private final Duration lease;
  private final Map<Daemon, Long> unreachableAtNanos = new ConcurrentHashMap<>();

  /** The token may be empty, and tls null. A link may be silent for the timeout, and what is written may go unused for the lease. */
  public Client(String token, Tls tls, Duration timeout, Duration lease) {
    this.token = token;
    this.tls = tls;
    this.timeout = timeout;
    this.lease = lease;
  }

  /** Renews an exchange's lease at one daemon, in one try. The exchange need not exist. */
  public void renew(Daemon daemon, String exchange) throws IOException {
    open(daemon, hello(exchange), () -> false).link().close();
  }

  /** Deletes an exchange at one daemon, if it is there. */
  public void delete(Daemon daemon, String exchange, Patience patience) throws IOException {
    Hello hello = hello(exchange);
    hello.features = Hello.RUNS;
    hello.cancel = true;
    while (true) {
      try {
        open(daemon, hello, patience::isAbandoned).link().close();
        throw new IOException(daemon + " took a request to cancel for an ordinary client");
      } catch (Refusal answer) {
        if (List.of(Refusal.FINISHED, Refusal.ALREADY_FINISHED, Refusal.INVALID).contains(answer.code())) {
          return;
        }
        patience.pauseOrThrow(answer);
      }
    }
  }

  /** Returns a reader's Hello, with a new incarnation. */
  Hello hello(String exchange) {
    Hello hello = new Hello();
    hello.exchange = exchange;
    hello.token = token;
    hello.incarnation = RANDOM.nextLong() | 1;
    hello.timeoutMillis = timeout.toMillis();
    // A writer notices a cut only when it next has a batch, which can be long after.
    hello.graceMillis = Math.min(lease.toMillis(), MAX_GRACE.toMillis());
    return hello;
  }

  Duration lease() {
    return lease;
  }

  /** A link that has been welcomed, and the batch that its daemon wants next. */
  record Welcomed(Link link, long next) {}

  /** Connects, in one try. What it throws is a {@link Refusal} or an {@link Unreachable}. */
  Welcomed open(Daemon daemon, Hello hello, BooleanSupplier abandoned) throws IOException {
    Link link = new Link(daemon, timeout, abandoned);
    try {
      long next = link.open(tls, hello);
      unreachableAtNanos.remove(daemon);
      return new Welcomed(link, next);
    } catch (Refusal e) {
      link.close();
      throw e.code() != Refusal.MALFORMED ? e
          : new Refusal(daemon, Refusal.UNSUPPORTED, false, "it is too old for stored exchanges: upgrade it");
    } catch (IOException e) {
      link.close();
      IOException failure = Unreachable.naming(daemon, e);
      if (!abandoned.getAsBoolean() && unreachableAtNanos.put(daemon, System.nanoTime()) == null) {
        LOG.warn(failure.getMessage());
      }
      throw failure;
    }
  }

  /** Returns the daemons in the same order, except that those that lately could not be reached come last. */
  List<Daemon> reachableFirst(List<Daemon> daemons) {
    long now = System.nanoTime();
    Map<Daemon, Long> failed = Map.copyOf(unreachableAtNanos);
    return daemons.stream().sorted(Comparator.comparing(d -> failed.containsKey(d) && now - failed.get(d) < AVOID.toNanos())).toList();
  }
}
