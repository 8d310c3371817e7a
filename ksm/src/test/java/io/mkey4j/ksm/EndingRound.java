package io.mkey4j.ksm;

import static io.mkey4j.ksm.EndingModel.PATIENCE_SECONDS;
import static io.mkey4j.ksm.EndingModel.eventually;
import static io.mkey4j.ksm.OnRig.KIB;
import static io.mkey4j.ksm.OnRig.RW;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.EndingModel.Life;
import io.mkey4j.ksm.EndingModel.PeerKey;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.stream.Stream;

/** One round of {@link EndingModelTest}: its cards, what was made on them, and the moves. */
final class EndingRound {
  private static final int PLAYERS = 4;
  private static final int MOVES = 150;
  private static final int PAGE = 64 * KIB;
  private static final int PAGES = 16;
  private static final int STAMP = Long.BYTES;
  private static final int REFUSAL = LibcAbi.EBUSY;

  enum Keys {
    POOLED,
    CREATED,
    WITHOUT_DEVX
  }

  private record Card(SimulatedDevice device, Life life) {}

  /** Something that can be closed, with its first bytes if it has a key. */
  private static final class Thing<T> {
    final T it;
    final Life life;
    final Card card;
    Thing<KeyDomain> domain;
    byte[] bytes;

    /** Of a scope: what it owns but for keys, which only {@code whenEnded} speaks for. */
    Life owned;

    /** Of a shared buffer: what its leases end with, since they outlive the maker's reference. */
    Life pool;

    Thing(T it, Life life, Card card) {
      this.it = it;
      this.life = life;
      this.card = card;
    }
  }

  private final Keys kind;
  private final long seed;
  private final boolean refuses;
  private final boolean endsAbruptly;
  private final Random callbackChoices;
  private final Mapping memory = Mapping.anonymous(PAGES * PAGE);
  private final AtomicInteger numbers = new AtomicInteger();
  private final Queue<Throwable> failures = new ConcurrentLinkedQueue<>();
  private volatile boolean refusing;

  /** Callbacks move under the read lock, so the write lock stops them for good. */
  private final ReadWriteLock moving = new ReentrantReadWriteLock();

  private final List<Card> cards = new CopyOnWriteArrayList<>();
  private final List<Thing<KeyDomain>> domains = new CopyOnWriteArrayList<>();
  private final List<Thing<BufferPool>> pools = new CopyOnWriteArrayList<>();
  private final List<Thing<GrantScope>> scopes = new CopyOnWriteArrayList<>();
  private final List<Thing<SharedBuffer>> shared = new CopyOnWriteArrayList<>();
  private final List<Thing<PooledBuffer>> buffers = new CopyOnWriteArrayList<>();
  private final List<Thing<? extends MemoryKey>> sources = new CopyOnWriteArrayList<>();
  private final List<Thing<Grant>> grants = new CopyOnWriteArrayList<>();
  private final List<PeerKey> keys = new CopyOnWriteArrayList<>();

  /** The callbacks that must come, each once: the first with no help, the others after a close. */
  private final Set<Object> due = ConcurrentHashMap.newKeySet();

  private final Set<Object> dueAfterClose = ConcurrentHashMap.newKeySet();

  EndingRound(Keys kind, long seed) {
    this.kind = kind;
    this.seed = seed;
    this.refuses = seed % 3 != 0;
    this.endsAbruptly = seed % 2 != 0;
    this.callbackChoices = new Random(~seed);
    memory.fillRandom(seed);
  }

  /** Plays until every move has returned. Whatever was refused is then left to the janitor. */
  void play() throws InterruptedException {
    Random random = new Random(seed);
    openDomain(newCard());
    openDomain(newCard());
    domains.forEach(this::openPool);
    refusing = refuses;
    CountDownLatch done = new CountDownLatch(PLAYERS);
    for (int i = 0; i < PLAYERS; i++) {
      Random own = new Random(random.nextLong());
      start(
          done,
          () -> {
            for (int move = 0; move < MOVES && failures.isEmpty(); move++) {
              move(own);
            }
          });
    }
    await(done);
    if (!moving.writeLock().tryLock(PATIENCE_SECONDS, SECONDS)) {
      failures.add(EndingModel.stuck("a callback hangs"));
    }
    throwFailure();
    if (endsAbruptly) {
      CountDownLatch closed = new CountDownLatch(domains.size());
      domains.forEach(domain -> start(closed, () -> close(domain)));
      await(closed);
    }
    refusing = false;
    throwFailure();
  }

  /** Closes the rest, and checks that nothing is left. */
  void finish() throws InterruptedException {
    guarded(
        () -> {
          eventually(() -> missing(due));
          if (endsAbruptly) {
            eventually(() -> missing(dueAfterClose));
            eventually(this::leftOnCards);
          }
          closeAll(Stream.of(grants, sources, shared, scopes));
          eventually(() -> missing(dueAfterClose));
          // Before the pools and domains close, which would hide a leak.
          eventually(this::leftInDomains);
          closeAll(Stream.of(pools, domains));
          assertThat(leftOnCards()).isEmpty();
          assertThat(leftInDomains()).isEmpty();
          cards.forEach(card -> assertThat(card.device.violations()).isEmpty());
          memory.close();
        });
    throwFailure();
  }

  void throwFailure() {
    if (!failures.isEmpty()) {
      throw new AssertionError("seed " + seed + ": " + failures.peek(), failures.peek());
    }
  }

  private void move(Random random) {
    Thing<KeyDomain> domain = pick(domains, random);
    Thing<BufferPool> pool = pick(pools, random);
    Thing<GrantScope> scope = pick(scopes, random);
    Thing<? extends MemoryKey> source = pick(sources, random);
    switch (random.nextInt(24)) {
      case 0, 1 -> take(pool, random);
      case 2 -> takeShared(pool, random);
      case 3, 4 -> leaseShared(pick(shared, random), domain, random);
      case 5, 6 -> lend(pick(buffers, random), domain);
      case 7, 8 -> acquire(domain, random);
      case 9 -> register(domain, random);
      case 10 -> allocate(domain);
      case 11, 12 -> grant(source, random.nextBoolean() ? scope : null);
      case 13 -> gather(source, random);
      case 14 -> openScope(domain, random);
      case 15, 16 -> own(scope, anything(random));
      case 17 -> ownCallback(scope);
      case 18 -> attempt(random.nextBoolean() ? pool.it::trim : () -> flush(domain), pool, domain);
      case 19 -> replaceOrLose(domain, pool, random);
      default -> close(anything(random));
    }
    for (int i = 0; i < 4 && !keys.isEmpty(); i++) {
      keys.get(random.nextInt(keys.size())).check();
    }
  }

  @SuppressWarnings("ThreadPriorityCheck") // Nothing depends on the yield.
  private Card newCard() {
    SimulatedDevice device = SimulatedDevice.builder().devx(kind != Keys.WITHOUT_DEVX).build();
    Random random = new Random(seed + cards.size());
    device.onRelease(
        (address, length) -> {
          // It holds the release open for a rival.
          Thread.yield();
          return refusing && random.nextInt(6) == 0 ? REFUSAL : 0;
        });
    Card card = new Card(device, life("card"));
    cards.add(card);
    return card;
  }

  private void openDomain(Card card) {
    Settings settings =
        Settings.defaults()
            .withStrict("ksm.grants", kind == Keys.CREATED ? "created" : "auto")
            .withStrict("ksm.threads", "2")
            .withStrict("ksm.threshold", "256k")
            .withStrict("ksm.prefault_threshold", "128k")
            .withStrict("ksm.chunk_size", "256k")
            .withStrict("cache.policy", cards.indexOf(card) % 2 == 0 ? "manual" : "known")
            .withStrict("cache.max_regions", "4");
    KeyDomain opened = KeyDomain.on(card.device.newProtectionDomain(), settings);
    opened
        .cache()
        .addListener(
            event ->
                guarded(
                    () -> {
                      assertThat(Thread.currentThread().getName()).startsWith("mkey4j-callback");
                      moveInCallback(8);
                    }));
    Thing<KeyDomain> domain = new Thing<>(opened, life("domain").mayEndWith(card.life), card);
    domain.domain = domain;
    domains.add(domain);
  }

  private void openPool(Thing<KeyDomain> domain) {
    attempt(() -> pools.add(on(domain, domain.it.pool(RW), life("pool", domain.life))), domain);
  }

  private void replaceOrLose(Thing<KeyDomain> domain, Thing<BufferPool> pool, Random random) {
    if (domain.life.mayHaveEnded()) {
      Card card = random.nextBoolean() ? newCard() : domain.card;
      try {
        openDomain(card);
      } catch (RdmaException e) {
        assertThat(card.life.mayHaveEnded()).as("%s follows a loss", e).isTrue();
      }
    } else if (pool.life.mayHaveEnded() || random.nextInt(12) > 0) {
      openPool(domain);
    } else {
      domain.card.life.begin();
      domain.card.device.lose();
    }
  }

  private void take(Thing<BufferPool> pool, Random random) {
    attempt(
        () -> {
          PooledBuffer taken = pool.it.take(length(random));
          Thing<PooledBuffer> buffer = on(pool.domain, taken, life("buffer", pool.life));
          try {
            buffer.bytes = stamp(taken.view());
          } catch (IllegalStateException poolClosed) {
            close(buffer);
            throw poolClosed;
          }
          buffers.add(buffer);
          publish(buffer, random.nextInt(4) > 0);
        },
        pool);
  }

  private void takeShared(Thing<BufferPool> pool, Random random) {
    attempt(
        () -> {
          SharedBuffer taken = SharedBuffer.take(pool.it, length(random));
          Thing<SharedBuffer> buffer = on(pool.domain, taken, life("shared buffer", pool.life));
          buffer.pool = pool.life;
          try {
            buffer.bytes = stamp(taken.buffer().view());
            keys.add(
                new PeerKey(pool.card.device, taken.buffer().remote(), buffer.bytes, buffer.life));
          } finally {
            shared.add(buffer);
          }
        },
        pool);
  }

  private void leaseShared(Thing<SharedBuffer> buffer, Thing<KeyDomain> other, Random random) {
    if (buffer == null || buffer.bytes == null) {
      return;
    }
    boolean here = random.nextBoolean();
    Thing<KeyDomain> domain = here ? buffer.domain : other;
    attempt(
        () -> {
          Lease lease = here ? buffer.it.lease(0, STAMP) : buffer.it.leaseOn(domain.it);
          Life life = life(here ? "part" : "leaseOn", buffer.pool, domain.life);
          publish(keyed(domain, lease, life, buffer.bytes), true);
        },
        buffer,
        domain);
  }

  private void lend(Thing<PooledBuffer> buffer, Thing<KeyDomain> domain) {
    if (buffer != null) {
      Life life = life("on", buffer.life, domain.life);
      attempt(
          () -> publish(keyed(domain, buffer.it.on(domain.it), life, buffer.bytes), true),
          buffer,
          domain);
    }
  }

  private void acquire(Thing<KeyDomain> domain, Random random) {
    long offset = (long) random.nextInt(PAGES - 1) * PAGE;
    attempt(
        () -> {
          Lease lease =
              domain.it.cache().acquire(memory.address() + offset, PAGE << random.nextInt(2), RW);
          Life life = life("cache lease", domain.life);
          publish(keyed(domain, lease, life, memory.get(offset, STAMP)), random.nextInt(4) > 0);
        },
        domain);
  }

  private void register(Thing<KeyDomain> domain, Random random) {
    Request request =
        Request.of(memory.address(), PAGE << random.nextInt(5), RW)
            .iova(((long) numbers.incrementAndGet() << 48) + memory.address())
            .progress((phase, done, total) -> guarded(() -> moveInCallback(3)));
    attempt(
        () -> {
          Registration made = domain.it.register(request);
          Life life = life("registration", domain.life);
          publish(keyed(domain, made, life, memory.get(0, STAMP)), true);
        },
        domain);
  }

  // Nobody else has the memory until it is leased, since a lease on freed memory is a misuse.
  private void allocate(Thing<KeyDomain> domain) {
    attempt(
        () -> {
          OwnedMemory owned = domain.it.allocate(PAGE, RW);
          Life life = life("owned memory", domain.life);
          byte[] bytes = stamp(owned.view());
          Lease lease = domain.it.cache().acquire(owned.address(), STAMP, RW);
          publish(keyed(domain, lease, life("lease in owned memory", life), bytes), true);
          // Its own key is at an address that will be used again.
          publish(keyed(domain, owned, life, bytes), false);
        },
        domain);
  }

  private void grant(Thing<? extends MemoryKey> source, Thing<GrantScope> scope) {
    if (source == null) {
      return;
    }
    Thing<?> limit = scope == null ? source : scope;
    attempt(
        () -> {
          Grant grant;
          if (source.it instanceof Lease lease) {
            grant = scope == null ? lease.grant(RW) : scope.it.grant(lease, RW);
          } else {
            Registration whole = (Registration) source.it;
            grant = scope == null ? whole.grant(0, STAMP, RW) : scope.it.grant(whole, RW);
          }
          Life life = life("grant on " + source.life, source.life, limit.life);
          publishGrant(keyed(source.domain, grant, life, source.bytes));
        },
        source,
        limit);
  }

  private void gather(Thing<? extends MemoryKey> first, Random random) {
    if (first == null || kind == Keys.WITHOUT_DEVX) {
      return;
    }
    Thing<? extends MemoryKey> second =
        pick(sources.stream().filter(each -> each.domain.equals(first.domain)).toList(), random);
    byte[] bytes = ByteBuffer.allocate(2 * STAMP).put(first.bytes).put(second.bytes).array();
    attempt(
        () -> {
          Grant grant = first.domain.it.gather(List.of(piece(first.it), piece(second.it)), RW);
          Life life = life("gathered key", first.life, second.life);
          publishGrant(keyed(first.domain, grant, life, bytes));
        },
        first,
        second);
  }

  private void openScope(Thing<KeyDomain> domain, Random random) {
    boolean expires = random.nextBoolean();
    Duration timeout = expires ? Duration.ofMillis(1 + random.nextInt(30)) : Duration.ofDays(1);
    Life life = life("scope", domain.life);
    life.expiresIn(timeout.toNanos());
    attempt(
        () -> {
          Thing<GrantScope> scope = on(domain, domain.it.scope(life.toString(), timeout), life);
          scope.owned = life("all of " + life).mayEndWith(life);
          Set<Object> expected = expires ? due : dueAfterClose;
          expected.add(scope.owned);
          Runnable ended =
              () -> {
                assertThat(life.mayHaveEnded()).as("%s had a cause to end", life).isTrue();
                life.report();
                scope.owned.report();
                keys.forEach(PeerKey::check);
                moveInCallback(1);
              };
          CompletableFuture<Void> unused =
              scope.it.whenEnded().thenRun(() -> once(expected, scope.owned, ended));
          scopes.add(scope);
        },
        domain);
  }

  private void own(Thing<GrantScope> scope, Thing<?> thing) {
    if (scope == null || thing == null || !(thing.it instanceof AutoCloseable resource)) {
      return;
    }
    thing.life.mayEndWith(scope.life);
    attempt(
        () -> {
          scope.it.own(resource);
          thing.life.endsWith(resource instanceof MemoryKey ? scope.life : scope.owned);
        },
        scope,
        thing);
  }

  private void ownCallback(Thing<GrantScope> scope) {
    if (scope == null) {
      return;
    }
    Life name = life("what " + scope.life + " owns");
    Thread caller = Thread.currentThread();
    Runnable closed =
        () -> {
          assertThat(scope.life.mayHaveEnded()).as("%s had a cause to end", scope.life).isTrue();
          // A scope that refuses it closes it at once, on the caller's thread.
          if (!Thread.currentThread().equals(caller)) {
            assertThat(scope.owned.reportedEnd()).as("an end reported before %s", name).isNull();
            scope.life.report();
            keys.forEach(PeerKey::check);
          }
          moveInCallback(1);
        };
    dueAfterClose.add(name);
    attempt(() -> scope.it.<AutoCloseable>own(() -> once(dueAfterClose, name, closed)), scope);
  }

  private void close(Thing<?> thing) {
    if (thing == null) {
      return;
    }
    thing.life.begin();
    try {
      if (thing.it instanceof SharedBuffer buffer) {
        buffer.release();
      } else {
        ((AutoCloseable) thing.it).close();
        thing.life.report();
      }
    } catch (Exception e) {
      if (!isRefusal(e)) {
        throw new AssertionError("closing " + thing.life + " threw", e);
      }
    }
  }

  private void closeAll(Stream<List<? extends Thing<?>>> things) {
    List<Thing<?>> all = things.<Thing<?>>flatMap(List::stream).toList();
    CountDownLatch closed = new CountDownLatch(1);
    start(closed, () -> all.forEach(this::close));
    await(closed);
    keys.forEach(PeerKey::check);
  }

  private static void flush(Thing<KeyDomain> domain) {
    domain.it.cache().flush();
  }

  /** Runs a move, which may fail only for a refusal, or because something it needs is ending. */
  private void attempt(Runnable move, Thing<?>... needed) {
    try {
      move.run();
    } catch (IllegalStateException | RdmaException e) {
      boolean saysEnded =
          !(e instanceof RdmaException failure)
              || failure.reason() == RdmaException.Reason.DEVICE_LOST;
      if (!isRefusal(e)
          && !(saysEnded && Stream.of(needed).anyMatch(each -> each.life.mayHaveEnded()))) {
        throw new AssertionError("a move failed with no cause", e);
      }
    }
  }

  private boolean isRefusal(Exception e) {
    return refuses && e instanceof RdmaException failure && failure.errno() == REFUSAL;
  }

  private void moveInCallback(int oneIn) {
    if (callbackChoices.nextInt(oneIn) == 0 && moving.readLock().tryLock()) {
      try {
        if (callbackChoices.nextBoolean()) {
          close(anything(callbackChoices));
        } else {
          move(callbackChoices);
        }
      } finally {
        moving.readLock().unlock();
      }
    }
  }

  private void once(Set<Object> expected, Object name, Runnable callback) {
    guarded(
        () -> {
          assertThat(Thread.currentThread().getName()).matches("(player|mkey4j-callback)-.*");
          assertThat(expected.remove(name)).as("%s comes once", name).isTrue();
          callback.run();
        });
  }

  // The library would only log what a callback throws.
  private void guarded(Runnable work) {
    try {
      work.run();
    } catch (Throwable e) {
      failures.add(e);
    }
  }

  private void start(CountDownLatch done, Runnable work) {
    Thread thread =
        new Thread(
            () -> {
              guarded(work);
              done.countDown();
            },
            "player-" + numbers.incrementAndGet());
    thread.setDaemon(true);
    thread.start();
  }

  private void await(CountDownLatch done) {
    try {
      if (!done.await(PATIENCE_SECONDS, SECONDS)) {
        failures.add(EndingModel.stuck("a move hangs"));
      }
    } catch (InterruptedException e) {
      failures.add(e);
    }
    throwFailure();
  }

  private static List<String> missing(Set<Object> callbacks) {
    return callbacks.stream().map(each -> each + " has not ended").toList();
  }

  private List<String> leftOnCards() {
    return cards.stream()
        .filter(card -> card.device.liveRegions() + card.device.liveKeys() > 0)
        .map(
            card ->
                "%s has %s regions and %s keys"
                    .formatted(card.life, card.device.liveRegions(), card.device.liveKeys()))
        .toList();
  }

  private List<String> leftInDomains() {
    List<String> left = new ArrayList<>();
    for (Thing<BufferPool> pool : pools) {
      if (pool.it.stats().liveBuffers() > 0) {
        left.add(pool.life + " has " + pool.it.stats());
      } else if (!pool.life.mayHaveEnded()) {
        pool.it.trim();
      }
    }
    for (Thing<KeyDomain> domain : domains) {
      attempt(() -> flush(domain), domain);
      DomainStats stats = domain.it.stats();
      // A pool that may have been closed was not trimmed.
      boolean bare =
          domain.life.reportedEnd() != null
              || pools.stream()
                  .allMatch(pool -> pool.it.stats().arenas() == 0 && !domain.life.mayHaveEnded());
      if (stats.scopes() > 0
          || (bare && stats.regions() + stats.keys() + stats.pinnedBytes() > 0)) {
        left.add(domain.life + " has " + stats + domain.it.dump());
      }
    }
    return left;
  }

  private void publish(Thing<? extends MemoryKey> source, boolean toPeer) {
    sources.add(source);
    if (toPeer) {
      giveToPeer(source);
    }
  }

  private void publishGrant(Thing<Grant> grant) {
    grants.add(grant);
    giveToPeer(grant);
  }

  private void giveToPeer(Thing<? extends MemoryKey> thing) {
    attempt(
        () -> {
          PeerKey key = new PeerKey(thing.card.device, thing.it.remote(), thing.bytes, thing.life);
          keys.add(key);
          key.check();
        },
        thing);
  }

  private Life life(String what, Life... parents) {
    return new Life(what + " " + numbers.incrementAndGet(), parents);
  }

  private byte[] stamp(ByteBuffer view) {
    byte[] bytes = ByteBuffer.allocate(STAMP).putLong(~(long) numbers.incrementAndGet()).array();
    view.put(bytes);
    return bytes;
  }

  private Thing<?> anything(Random random) {
    return switch (random.nextInt(40)) {
      case 0 -> pick(domains, random);
      case 1, 2 -> pick(pools, random);
      case 3, 4, 5, 6, 7, 8 -> pick(scopes, random);
      case 9, 10, 11, 12 -> pick(shared, random);
      case 13, 14, 15, 16, 17, 18 -> pick(grants, random);
      default -> pick(sources, random);
    };
  }

  /** Mostly one of the newest that are open, so that the threads meet. */
  private static <T extends Thing<?>> T pick(List<T> things, Random random) {
    T picked = null;
    for (int tries = 0, size = things.size(); size > 0 && tries < 4; tries++) {
      picked = things.get(size - 1 - random.nextInt(Math.min(size, 4 << tries)));
      if (!picked.life.mayHaveEnded() || random.nextInt(4) == 0) {
        break;
      }
    }
    return picked;
  }

  // The largest get an arena of their own, which a trim can release.
  private static long length(Random random) {
    return random.nextInt(12) == 0 ? 9L * PAGE : 64L << random.nextInt(3);
  }

  private static Piece piece(MemoryKey key) {
    return key instanceof Lease lease
        ? Piece.of(lease, 0, STAMP)
        : Piece.of((Registration) key, 0, STAMP);
  }

  private static <T> Thing<T> on(Thing<KeyDomain> domain, T it, Life life) {
    Thing<T> thing = new Thing<>(it, life, domain.card);
    thing.domain = domain;
    return thing;
  }

  private static <T> Thing<T> keyed(Thing<KeyDomain> domain, T it, Life life, byte[] bytes) {
    Thing<T> thing = on(domain, it, life);
    thing.bytes = bytes;
    return thing;
  }
}
