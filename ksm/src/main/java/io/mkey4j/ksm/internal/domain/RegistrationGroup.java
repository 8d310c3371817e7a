package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.plan.Chunking;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link Registrations}. */
public record RegistrationGroup(List<Registration> list) implements Registrations {
  static final BiFunction<Domain, RegistrationSpec, Registration> HOST =
      (domain, spec) -> domain.register(spec, () -> false);

  public static Registrations onAll(List<? extends KeyDomain> domains, Request request) {
    try (OpenRequest open = new OpenRequest(request)) {
      return onAll(domains, open.spec, HOST);
    }
  }

  static Registrations onAll(
      List<? extends KeyDomain> domains,
      RegistrationSpec spec,
      BiFunction<Domain, RegistrationSpec, Registration> register) {
    List<Domain> all = domains.stream().map(Domain::of).toList();
    if (all.isEmpty()) {
      throw new IllegalArgumentException("there is no domain to register on");
    }
    return make(
        all.get(0),
        spec,
        all.size(),
        index -> register.apply(all.get(index), spec.withProgress(null)));
  }

  static Registrations segments(
      Domain domain,
      RegistrationSpec spec,
      BiFunction<Domain, RegistrationSpec, Registration> register) {
    if (domain.registrar().fitsOneKey(spec)) {
      Registration whole = register.apply(domain, spec);
      try {
        return new RegistrationGroup(List.of(whole));
      } catch (Throwable e) {
        Teardown.undo(e, whole::close);
        throw e;
      }
    }
    Chunking chunking =
        new Chunking(
            spec.address(),
            spec.length(),
            Long.highestOneBit(domain.hca().pd().attributes().maxMrSize()));
    int maxMr = domain.hca().pd().attributes().maxMr();
    if (chunking.count() > maxMr) {
      throw new RdmaException(
          RdmaException.Reason.OUT_OF_KEYS,
          "%s segments are more than the max_mr of %s, %s"
              .formatted(chunking.count(), domain.hca().name(), maxMr));
    }
    return make(
        domain,
        spec,
        (int) chunking.count(),
        index ->
            register.apply(
                domain,
                spec.part(
                    chunking.start(index) - spec.address(),
                    chunking.length(index),
                    spec.access(),
                    spec.reason())));
  }

  // Pages are faulted in once, here; each member then finds them resident.
  private static Registrations make(
      Domain host, RegistrationSpec spec, int count, IntFunction<Registration> member) {
    @Nullable Registration[] made = new Registration[count];
    Supplier<RegistrationGroup> group =
        () -> new RegistrationGroup(Stream.of(made).filter(Objects::nonNull).toList());
    RegistrationTask task = host.context().task(List.of(host), spec);
    host.enter();
    try {
      host.registrar().prefault(task);
      host.workers()
          .forEach(
              spec.executor(),
              count,
              (index, worker) -> {
                task.checkWanted();
                made[index] = member.apply(index);
                task.advance(
                    Phase.PIN, spec.length() / count + (index == 0 ? spec.length() % count : 0));
              });
      task.awaitListener(host.workers());
      return group.get();
    } catch (Throwable e) {
      task.stopListener();
      Teardown.undo(e, () -> group.get().close());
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
