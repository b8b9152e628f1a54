package dev.shuffled.spark.internal.wire;

import java.io.IOException;
import java.net.ProtocolException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;

/**
 * Reads a range of channels of some attempts at one daemon. Every record comes once, through cut links and a restart of the daemon, and
 * only after its checksum is verified. Attempts come in turn. One channel's records come in order, and channels are interleaved.
 */
public final class AttemptReader implements AutoCloseable {
  private final Client client;
  private final Daemon daemon;
  private final int first;
  private final int last;
  private final List<Long> producers;
  private final Patience patience;
  private final Hello hello;

  private int requestType = Frame.READ;
  private Link link;
  /** Of the producers, how many have had their Outcome, and how many have been asked for on this link. */
  private int finished;
  private int requested;
  /** What has arrived of the attempt that is being read. */
  private long incarnation;
  private long blocks;
  private Iterator<StoredRecord> records = Collections.emptyIterator();

  /** The range includes both its ends. It connects when it is first asked for a record. */
  public AttemptReader(Client client, Daemon daemon, String exchange, int first, int last, List<Long> producers, Patience patience) {
    this.client = client;
    this.daemon = daemon;
    this.first = first;
    this.last = last;
    this.producers = producers;
    this.patience = patience;
    hello = client.hello(exchange);
  }

  /**
   * Returns the next record, or null after the last.
   *
   * @throws LostAttempt for one that cannot be read; the next call goes on with the others
   */
  public StoredRecord next() throws IOException {
    while (!records.hasNext()) {
      if (finished == producers.size()) {
        return null;
      }
      try {
        receive();
        patience.reset();
      } catch (LostAttempt e) {
        throw e;
      } catch (IOException e) {
        close();
        hello.resume = true; // the daemon now checks what it sends, and so tells a damaged file from a damaged link
        patience.pauseOrThrow(Unreachable.naming(daemon, e));
      }
    }
    return records.next();
  }

  /** Returns the producer whose attempt is being read. */
  public long producer() {
    return producers.get(finished);
  }

  /** Has the daemon verify the range without sending it, and returns the producers whose attempts are lost. */
  public List<Long> findLost() throws IOException {
    requestType = Frame.CHECK;
    List<Long> lost = new ArrayList<>();
    while (finished < producers.size()) {
      try {
        next();
      } catch (LostAttempt e) {
        lost.add(e.producer());
      }
    }
    return lost;
  }

  private void receive() throws IOException {
    if (link == null) {
      link = client.open(daemon, hello, patience::isAbandoned).link();
      requested = finished;
    }
    if (requested == finished) {
      request();
    }
    Frame frame = link.receive();
    if (frame.type() == Frame.DATA) {
      accept(Messages.parseBlock(frame));
    } else {
      conclude(Messages.parseOutcome(frame));
    }
  }

  private void request() throws IOException {
    requested = Math.min(producers.size(), finished + Messages.MAX_WANTED);
    List<Messages.Wanted> wanted = new ArrayList<>();
    wanted.add(new Messages.Wanted(producer(), incarnation, blocks));
    producers.subList(finished + 1, requested).forEach(producer -> wanted.add(new Messages.Wanted(producer, 0, 0)));
    link.send(Messages.request(requestType, first, last, wanted));
  }

  private void accept(Messages.Block block) throws ProtocolException {
    boolean sameAttempt = block.producer() == producer() && (blocks == 0 || block.incarnation() == incarnation);
    if (!sameAttempt || block.channel() < first || block.channel() > last) {
      throw new ProtocolException("a block of producer " + block.producer() + " for channel " + block.channel() + " was not asked for");
    }
    incarnation = block.incarnation();
    blocks++;
    records = block.records().iterator();
  }

  private void conclude(Messages.Outcome outcome) throws IOException {
    boolean miscounted = requestType == Frame.READ && outcome.code() == 0 && outcome.blocks() != blocks;
    if (outcome.producer() != producer() || miscounted) {
      throw new ProtocolException(blocks + " blocks of producer " + producer() + " were followed by " + outcome);
    }
    finished++;
    incarnation = 0;
    blocks = 0;
    if (outcome.code() != 0) {
      throw new LostAttempt(daemon, outcome);
    }
  }

  @Override
  public void close() {
    if (link != null) {
      link.close();
      link = null;
    }
  }
}
