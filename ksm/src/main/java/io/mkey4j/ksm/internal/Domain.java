package io.mkey4j.ksm.internal;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.internal.Libc;
import io.mkey4j.verbs.internal.Pd;
import io.mkey4j.verbs.internal.Teardown;
import java.util.List;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.BooleanSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The one implementation of {@link KeyDomain}. */
public final class Domain extends Resource implements KeyDomain {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int KEYS_TO_LIST = 20;

  private final Card card;
  private final boolean ownsPd;
  private final Workers workers;
  private final Registrar registrar;
  private final List<Domain> self = List.of(this);

  Domain(Pd pd, boolean ownsPd, SettingValues settings, Prefault.Kernel kernel) {
    this.card = new Card(pd, settings.get(CoreSettings.DEVX));
    this.ownsPd = ownsPd;
    this.workers = new Workers(settings.get(CoreSettings.THREADS));
    this.registrar = new Registrar(card, workers, settings, kernel);
  }

  public static Domain borrowing(Pd pd, Settings settings) {
    return new Domain(pd, false, SettingValues.of(settings), Libc::madvise);
  }

  /** Takes over the PD, even if this fails. */
  static Domain owning(Pd pd, SettingValues settings) {
    try {
      return new Domain(pd, true, settings, Libc::madvise);
    } catch (RuntimeException e) {
      Teardown.undo(e, pd::close);
      throw e;
    }
  }

  public Card card() {
    return card;
  }

  @Override
  public ProtectionDomain protectionDomain() {
    checkOpen();
    return card.pd();
  }

  @Override
  public Registration register(Request request) {
    return register(Order.of(request), () -> false);
  }

  @Override
  public PendingRegistration registerAsync(Request request) {
    Order order = Order.of(request);
    Pending pending = new Pending(cancelled -> register(order, cancelled));
    checkOpen();
    try {
      workers.executor(order.executor()).execute(pending);
    } catch (RejectedExecutionException e) {
      checkOpen();
      throw e;
    }
    return pending;
  }

  private Registration register(Order order, BooleanSupplier cancelled) {
    enter();
    try {
      OpenRegistration registration =
          new OpenRegistration(
              registrar, order, registrar.register(new Job(this, order, cancelled)));
      registration.dependOn(self);
      return registration;
    } finally {
      exit();
    }
  }

  @Override
  public void close() {
    if (Job.isReportingFor(this)) {
      throw new IllegalStateException(
          "a progress listener cannot close "
              + this
              + ", which waits for the listener's own registration: throw from it, or cancel");
    }
    try {
      super.close();
    } finally {
      workers.shutDown();
    }
  }

  @Override
  protected void foundOpen(List<Resource> stillOpen) {
    LOG.warn(
        "closing {} also closes the {} that were still open: {}",
        this,
        stillOpen.size(),
        stillOpen.stream().limit(KEYS_TO_LIST).toList());
  }

  @Override
  protected void release() {
    if (ownsPd) {
      card.pd().close();
    }
  }

  @Override
  public String toString() {
    return "the key domain on " + card.name();
  }
}
