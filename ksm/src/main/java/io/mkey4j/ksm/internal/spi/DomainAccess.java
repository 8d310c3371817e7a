package io.mkey4j.ksm.internal.spi;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.settings.SettingValues;
import java.util.concurrent.Executor;

/** What a module above {@code ksm} may use of a domain. */
public interface DomainAccess {
  /** The access behind a public domain. */
  static DomainAccess of(KeyDomain domain) {
    if (requireNonNull(domain, "domain") instanceof DomainAccess ours) {
      return ours;
    }
    throw new IllegalArgumentException(
        "a key domain must come from KeyDomain.open or KeyDomain.on");
  }

  SettingValues settings();

  /** The domain, as what must be open for work, and what others close with. */
  Node node();

  /** Where the application's code runs. */
  Executor callbacks();

  /**
   * Keys for another kind of memory, with a cache called {@code name}.
   *
   * @param owner is a child of the domain; the result ends with it
   */
  ForeignKeys foreignKeys(String name, Node owner, ForeignKeys.Resolver resolver);
}
