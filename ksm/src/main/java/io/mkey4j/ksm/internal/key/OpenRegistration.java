package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.pin.Pinned;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.plan.PlanReport;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A registration as its domain tracks it. */
public class OpenRegistration extends OpenKey {
  private static final Logger LEAKS = LoggerFactory.getLogger("io.mkey4j.leaks");

  // Their memory must outlive the card's use of it, even if the application drops the domain too.
  private static final Set<OpenRegistration> ABANDONED = ConcurrentHashMap.newKeySet();

  private static final int PREFETCH_STEP = 1 << 30;
  private static final int PREFETCH_ATTEMPTS = 100;

  private final Domain domain;
  private final Pinned pinned;
  private final PlanReport plan;
  private Reaper.@Nullable Watch watch;
  private volatile boolean abandoned;

  // It keeps the memory's owner reachable, so it is dropped on release.
  private @Nullable Order order;

  public OpenRegistration(Domain domain, Order order, Registrar.Outcome outcome) {
    super(
        order.reason(),
        order.iova(),
        order.length(),
        order.access(),
        outcome.pinned().lkey(),
        outcome.pinned().rkey());
    this.domain = domain;
    this.pinned = outcome.pinned();
    this.plan = outcome.plan();
    this.order = order;
  }

  boolean belongsTo(Domain other) {
    return domain.equals(other);
  }

  Pinned pinned() {
    return pinned;
  }

  public PlanReport plan() {
    return plan;
  }

  void reportWhenDropped(Object handle) {
    Throwable site = domain.recordsLeakSites() ? new Throwable("where it was made") : null;
    watch =
        Reaper.watch(
            handle,
            () -> {
              if (tryEnter()) {
                try {
                  abandon();
                  LEAKS.warn(
                      "{} was dropped without being closed, and stays pinned until {} closes{}",
                      this,
                      domain,
                      site == null ? "; set log.leak_sites to see where it was made" : "",
                      site);
                } finally {
                  exit();
                }
              }
            });
  }

  private void abandon() {
    abandoned = true;
    ABANDONED.add(this);
  }

  void prefetch(long offset, long length) {
    Ranges.checkPart(offset, length, length());
    enter();
    try {
      for (long done = 0;
          requireNonNull(order).onDemand() && done < length;
          done += PREFETCH_STEP) {
        prefetchStep(iova() + offset + done, (int) Math.min(length - done, PREFETCH_STEP));
      }
    } finally {
      exit();
    }
  }

  /** The caller has entered this. */
  Derivations derivations() {
    return new Derivations(domain, requireNonNull(order), pinned);
  }

  @Override
  protected String kind() {
    return "Registration";
  }

  @Override
  protected void release() {
    if (watch != null) {
      watch.cancel();
    }
    try {
      domain.registrar().release(pinned);
    } catch (RuntimeException e) {
      abandon();
      throw e;
    }
    order = null;
    if (abandoned) {
      ABANDONED.remove(this);
    }
  }

  <T extends OpenGrant> T derive(Function<Derivations, T> maker) {
    return whileOpen(
        () -> {
          T key = maker.apply(derivations());
          key.dependOn(List.of(this));
          return key;
        });
  }

  // EAGAIN means that the kernel was moving the pages just then.
  private void prefetchStep(long iova, int length) {
    for (int attempt = 1; ; attempt++) {
      try {
        domain
            .card()
            .pd()
            .prefetch(pinned.lkey(), iova, length, access().includes(Access.LOCAL_WRITE));
        return;
      } catch (RdmaException e) {
        if (e.errno() != LibcAbi.EAGAIN || attempt == PREFETCH_ATTEMPTS) {
          throw e;
        }
      }
    }
  }
}
