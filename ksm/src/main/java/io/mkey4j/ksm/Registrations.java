package io.mkey4j.ksm;

import java.util.List;

/** Registrations that were made together, all or none. */
public interface Registrations extends AutoCloseable {
  /** The registrations, in the order of their domains or addresses. */
  List<Registration> list();

  /** Closes them all, going on past a failure. Idempotent. */
  @Override
  void close();
}
