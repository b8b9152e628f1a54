package dev.shuffled.spark.internal.wire;

import java.io.IOException;
import java.net.ProtocolException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/**
 * Writes one attempt. It keeps each batch until that is confirmed, so it carries on through cut links and a restart of its daemon.
 * While nothing is confirmed it still has everything, and can move to another daemon.
 */
public final class AttemptWriter implements AutoCloseable {
  /** The limit on a key and its value together. */
  public static final int MAX_RECORD_BYTES = Batch.MAX_RECORD_BYTES;

  static final int WINDOW_BYTES = 16 << 20;

  private final Client client;
  private final List<Daemon> choices;
  private final Patience patience;
  private final Hello hello;

  /** Batches from number {@link #confirmed} on. */
  private final List<Batch> unconfirmed = new ArrayList<>();
  private final Deque<Batch> spare = new ArrayDeque<>();
  private Batch filling = new Batch();
  private long confirmed;
  private long unconfirmedBytes;
  private long records;

  private Daemon daemon;
  private Link link;
  private long nextToSend;

  /** Stores the attempt under the producer's name, at the first of the choices that answers. It connects when it has a batch. */
  public AttemptWriter(Client client, List<Daemon> choices, String exchange, int channels, long producer, Patience patience) {
    this.client = client;
    this.choices = choices;
    this.patience = patience;
    hello = client.hello(exchange);
    hello.features |= Hello.CHECKSUM;
    hello.channels = channels;
    hello.maxRecordBytes = MAX_RECORD_BYTES;
    hello.producer = producer;
    hello.unsynced = true; // a power cut only costs a rerun, and a short-lived shuffle need never reach the disk
    hello.windowBytes = WINDOW_BYTES;
    hello.leaseMillis = client.lease().toMillis();
  }

  /** Copies a record in. It blocks while the window is full. */
  public void add(int channel, byte[] key, byte[] value, int offset, int length) throws IOException {
    if (filling.count() > 0 && !filling.hasRoom(key.length + length)) {
      sealBatch();
      send(false);
    }
    filling.add(channel, key, value, offset, length);
  }

  /** Returns the daemon that has the attempt, once that is committed. */
  public Daemon commit() throws IOException {
    if (filling.count() > 0) {
      sealBatch();
    }
    sealBatch(); // empty, so it is the End
    send(true);
    return daemon;
  }

  private void sealBatch() {
    filling.seal(sealed(), records);
    records += filling.count();
    unconfirmed.add(filling);
    unconfirmedBytes += filling.frame().size();
    filling = spare.isEmpty() ? new Batch() : spare.pop().clear();
  }

  private long sealed() {
    return confirmed + unconfirmed.size();
  }

  /** Sends every sealed batch, and waits for room in the window or, after the End, for the commit. */
  private void send(boolean ended) throws IOException {
    while (true) {
      try {
        if (link == null) {
          connect();
        }
        for (; nextToSend < sealed(); nextToSend++) {
          hello.sent = Math.max(hello.sent, nextToSend + 1);
          link.send(unconfirmed.get((int) (nextToSend - confirmed)).frame());
        }
        while (ended || unconfirmedBytes >= WINDOW_BYTES) {
          confirm(Messages.parseConfirmed(link.receive()));
        }
        return;
      } catch (IOException e) {
        hangUp();
        if (ended && e instanceof Refusal word && word.code() == Refusal.FINISHED) {
          return;
        }
        patience.pauseOrThrow(Unreachable.naming(daemon, e));
      }
    }
  }

  private void connect() throws IOException {
    IOException failure = null;
    for (Daemon choice : confirmed > 0 ? List.of(daemon) : client.reachableFirst(choices)) {
      hello.resume = choice.equals(daemon);
      hello.next = confirmed;
      try {
        Client.Welcomed welcomed = client.open(choice, hello, patience::isAbandoned);
        daemon = choice;
        link = welcomed.link();
        nextToSend = checked(welcomed.next(), hello.sent);
        return;
      } catch (Refusal | Unreachable e) {
        if (Refusal.isFinal(e)) {
          throw e;
        }
        failure = e;
      }
    }
    throw failure;
  }

  private void confirm(long batches) throws ProtocolException {
    List<Batch> done = unconfirmed.subList(0, (int) (checked(batches, nextToSend) - confirmed));
    for (Batch batch : done) {
      unconfirmedBytes -= batch.frame().size();
      spare.push(batch);
      patience.reset();
    }
    done.clear();
    confirmed = batches;
  }

  private long checked(long batches, long most) throws ProtocolException {
    if (batches < confirmed || batches > most) {
      throw new ProtocolException("the daemon claims " + batches + " batches, and must have " + confirmed + " to " + most);
    }
    return batches;
  }

  private void hangUp() {
    if (link != null) {
      link.close();
      link = null;
    }
  }

  /** Gives the attempt up, unless it has committed. */
  @Override
  public void close() {
    if (link == null) {
      return;
    }
    try {
      link.send(Messages.close(Refusal.PRODUCER_LOST, false, "its task failed, or was killed"));
      link.lastWordOr(null); // hanging up sooner could discard the Close
    } catch (IOException e) {
      // The daemon removes the attempt after its grace.
    } finally {
      hangUp();
    }
  }
}
