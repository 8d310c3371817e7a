package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Lets one thread make what several want, while the others wait outside any monitor.
 *
 * @param <P> the plan of one load, by which others can tell whether it will serve them
 */
public final class SingleFlight<P> {
  /** One caller's steps. All but {@link #load} run under the owner's lock. */
  public interface Loader<P, V> {
    /** What is wanted, if it is there. */
    @Nullable V find();

    boolean isServedBy(P other);

    P plan();

    /** Makes what is wanted, and puts it where {@link #find} looks. */
    V load(P plan);
  }

  private static final class Flight<P> {
    final P plan;
    final CompletableFuture<@Nullable Void> ended = new CompletableFuture<>();

    Flight(P plan) {
      this.plan = plan;
    }
  }

  private final Object lock;

  @GuardedBy("lock")
  private final List<Flight<P>> flights = new ArrayList<>();

  /** {@code lock} is the monitor that guards what is found. */
  public SingleFlight(Object lock) {
    this.lock = lock;
  }

  /** Finds or loads. After another thread's load it looks again, so a failure is not shared. */
  public <V> V get(Loader<P, V> loader) {
    while (true) {
      Flight<P> flight;
      boolean own;
      synchronized (lock) {
        V found = loader.find();
        if (found != null) {
          return found;
        }
        Flight<P> other = serving(loader);
        own = other == null;
        flight = other != null ? other : new Flight<>(loader.plan());
        if (own) {
          flights.add(flight);
        }
      }
      if (own) {
        try {
          return loader.load(flight.plan);
        } finally {
          synchronized (lock) {
            flights.remove(flight);
          }
          flight.ended.complete(null);
        }
      }
      flight.ended.join();
    }
  }

  /** The same for what is known by a key, which serves as the plan. */
  public <V> V get(P key, Supplier<@Nullable V> find, Supplier<V> load) {
    return get(
        new Loader<P, V>() {
          @Override
          public @Nullable V find() {
            return find.get();
          }

          @Override
          public boolean isServedBy(P other) {
            return key.equals(other);
          }

          @Override
          public P plan() {
            return key;
          }

          @Override
          public V load(P plan) {
            return load.get();
          }
        });
  }

  /** Visits the plans of the loads under way, under the lock. */
  public void forEach(Consumer<P> visitor) {
    synchronized (lock) {
      flights.forEach(flight -> visitor.accept(flight.plan));
    }
  }

  @GuardedBy("lock")
  private @Nullable Flight<P> serving(Loader<P, ?> loader) {
    for (Flight<P> flight : flights) {
      if (loader.isServedBy(flight.plan)) {
        return flight;
      }
    }
    return null;
  }
}
