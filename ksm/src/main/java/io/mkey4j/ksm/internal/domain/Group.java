package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.pin.Job;
import io.mkey4j.ksm.internal.plan.Cuts;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.Objects;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link Registrations}. */
public record Group(List<Registration> list) implements Registrations {
  public static Registrations onAll(List<? extends KeyDomain> domains, Request request) {
    List<Domain> all = domains.stream().map(Domain::of).toList();
    if (all.isEmpty()) {
      throw new IllegalArgumentException("there is no domain to register on");
    }
    Order order = Order.of(request);
    return make(
        all.get(0),
        order,
        all.size(),
        index -> all.get(index).register(order.withProgress(null), () -> false));
  }

  static Registrations segments(Domain domain, Order order) {
    if (domain.registrar().fitsOneKey(order)) {
      return new Group(List.of(domain.register(order, () -> false)));
    }
    Cuts cuts =
        new Cuts(
            order.address(),
            order.length(),
            Long.highestOneBit(domain.card().pd().attributes().maxMrSize()));
    int maxMr = domain.card().pd().attributes().maxMr();
    if (cuts.count() > maxMr) {
      throw new RdmaException(
          RdmaException.Reason.OUT_OF_KEYS,
          "%s segments are more than the max_mr of %s, %s"
              .formatted(cuts.count(), domain.card().name(), maxMr));
    }
    return make(
        domain,
        order,
        (int) cuts.count(),
        index ->
            domain.register(
                order.part(
                    cuts.start(index) - order.address(),
                    cuts.length(index),
                    order.access(),
                    order.reason()),
                () -> false));
  }

  // Pages are faulted in once, here; each member then finds them resident.
  private static Registrations make(
      Domain host, Order order, int count, IntFunction<Registration> member) {
    @Nullable Registration[] made = new Registration[count];
    Supplier<Group> group = () -> new Group(Stream.of(made).filter(Objects::nonNull).toList());
    host.enter();
    try {
      Job job = new Job(host, order, () -> false);
      host.registrar().prefault(job);
      host.workers()
          .forEach(
              order.executor(),
              count,
              (index, worker) -> {
                job.checkWanted();
                made[index] = member.apply(index);
                job.advance(
                    Phase.PIN, order.length() / count + (index == 0 ? order.length() % count : 0));
              });
      return group.get();
    } catch (RuntimeException | Error e) {
      Teardown.undo(e, group.get()::close);
      throw e;
    } finally {
      host.exit();
    }
  }

  @Override
  public void close() {
    Teardown.all(
        list.stream().<Runnable>map(registration -> registration::close).toArray(Runnable[]::new));
  }
}
