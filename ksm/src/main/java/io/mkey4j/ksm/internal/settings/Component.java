package io.mkey4j.ksm.internal.settings;

import java.util.List;
import java.util.ServiceLoader;

/** A module above {@code ksm} with settings of its own, found by {@link ServiceLoader}. */
public interface Component {
  List<Setting<?>> settings();
}
