package io.mkey4j.ksm.internal;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.verbs.internal.Ranges;
import io.mkey4j.verbs.internal.Teardown;
import java.nio.ByteBuffer;

/** The one implementation of {@link OwnedMemory}. */
final class OpenMemory extends OpenRegistration implements OwnedMemory {
  private final Pages pages;
  private final Runnable leaveCache;

  OpenMemory(Domain domain, Order order, Registrar.Outcome outcome, Pages pages) {
    super(domain, order, outcome);
    this.pages = pages;
    this.leaveCache = domain.cache().lend(outcome.pinned());
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    Ranges.checkPart(offset, length, length());
    return whileOpen(() -> pages.view(offset, length));
  }

  @Override
  protected void release() {
    Teardown.all(leaveCache, super::release, pages::release);
  }
}
