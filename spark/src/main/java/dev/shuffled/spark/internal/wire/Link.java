package dev.shuffled.spark.internal.wire;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;

/**
 * One connection. A timer sends its heartbeats, and cuts it if a write is stuck or its work is abandoned, so no call blocks for much
 * longer than the timeout.
 */
final class Link implements AutoCloseable {
  /** A host that takes longer than this to accept is better given up for another. */
  private static final int CONNECT_MILLIS = 5000;
  private static final int LAST_WORD_MILLIS = 500;
  private static final long TICK_MILLIS = 200;

  private static final ThreadFactory THREADS = work -> {
    Thread thread = new Thread(work, "shuffled-heartbeat");
    thread.setDaemon(true);
    return thread;
  };
  private static final ScheduledThreadPoolExecutor TIMER = new ScheduledThreadPoolExecutor(1, THREADS);
  /** Even a heartbeat's write can block, so the timer leaves it to these. */
  private static final ExecutorService BEATERS = Executors.newCachedThreadPool(THREADS);

  private final Daemon daemon;
  private final Duration timeout;
  private final BooleanSupplier abandoned;
  private final Socket socket = new Socket();
  private final ReentrantLock writing = new ReentrantLock();
  private final Future<?> ticks;
  private OutputStream out;
  private Frame.Reader in;
  private volatile boolean welcomed;
  private volatile long lastWriteNanos = System.nanoTime();

  Link(Daemon daemon, Duration timeout, BooleanSupplier abandoned) {
    this.daemon = daemon;
    this.timeout = timeout;
    this.abandoned = abandoned;
    ticks = TIMER.scheduleWithFixedDelay(this::tick, TICK_MILLIS, TICK_MILLIS, TimeUnit.MILLISECONDS);
  }

  /** Connects, with TLS unless that is null, and returns Welcome's next. */
  long open(Tls tls, Hello hello) throws IOException {
    socket.setTcpNoDelay(true);
    socket.setSoTimeout((int) timeout.toMillis());
    socket.connect(new InetSocketAddress(daemon.host(), daemon.port()), (int) Math.min(CONNECT_MILLIS, timeout.toMillis()));
    Socket stream = tls == null ? socket : tls.secure(socket, daemon);
    out = stream.getOutputStream();
    in = new Frame.Reader(new BufferedInputStream(stream.getInputStream()));
    send(hello.encode());
    long next = Messages.parseWelcome(receive());
    welcomed = true;
    return next;
  }

  /** Sends a frame. If the daemon has hung up with a reason, that is what is thrown. */
  void send(Bytes frame) throws IOException {
    try {
      write(frame);
    } catch (IOException e) {
      throw lastWordOr(e);
    }
  }

  /** Returns the next frame that is not a heartbeat. A Close is thrown, as a {@link Refusal}. */
  Frame receive() throws IOException {
    while (true) {
      Frame frame = in.next();
      if (frame.type() == Frame.CLOSE) {
        throw Messages.parseClose(frame, daemon);
      } else if (frame.type() != Frame.HEARTBEAT) {
        return frame;
      }
    }
  }

  /** Reads on for a moment, and returns the daemon's Close if one comes. */
  IOException lastWordOr(IOException otherwise) {
    try {
      socket.setSoTimeout(LAST_WORD_MILLIS);
      while (true) {
        receive();
      }
    } catch (IOException e) {
      return e instanceof Refusal ? e : otherwise;
    }
  }

  private void write(Bytes frame) throws IOException {
    lastWriteNanos = System.nanoTime();
    writing.lock();
    try {
      out.write(frame.array(), 0, frame.size());
    } finally {
      writing.unlock();
    }
  }

  private void tick() {
    long quietNanos = System.nanoTime() - lastWriteNanos;
    boolean inWrite = writing.isLocked();
    if (abandoned.getAsBoolean() || inWrite && quietNanos > timeout.toNanos()) {
      close();
    } else if (welcomed && !inWrite && quietNanos > timeout.toNanos() / 3) {
      BEATERS.execute(this::beat);
    }
  }

  private void beat() {
    try {
      write(Messages.heartbeat());
    } catch (IOException e) {
      welcomed = false; // the link's owner meets the same failure, and can still read the reason
    }
  }

  /** Hangs up at once. It closes the socket beneath TLS, since closing TLS can block. */
  @Override
  public void close() {
    ticks.cancel(false);
    try {
      socket.close();
    } catch (IOException e) {
      // Nothing more was going to be sent or read.
    }
  }
}
