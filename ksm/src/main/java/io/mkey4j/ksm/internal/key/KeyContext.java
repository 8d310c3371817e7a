package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeySupport;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;

/**
 * What keys need of the domain that they are made in.
 *
 * @param recordsLeakSites whether each registration keeps the stack that made it
 */
public record KeyContext(
    Resource domain, Hca hca, Registrar registrar, KeySupport support, boolean recordsLeakSites) {
  /** Registers, and stops early only if the domain closes or the thread is interrupted. */
  public Registrar.Outcome pin(RegistrationSpec spec) {
    return registrar.register(new RegistrationTask(domain, spec, () -> false));
  }
}
