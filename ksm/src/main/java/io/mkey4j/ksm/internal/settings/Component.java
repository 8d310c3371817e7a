package io.mkey4j.ksm.internal.settings;

import io.mkey4j.ksm.Feature;
import java.util.List;
import java.util.ServiceLoader;

/**
 * A module above {@code ksm} with settings and features of its own, found by {@link ServiceLoader}.
 */
public interface Component {
  List<Setting<?>> settings();

  /** The names of the features that it builds in. This loads no native library. */
  List<String> features();

  /** Tries one of its {@link #features}. Never throws. */
  Feature probe(String feature, SettingValues values);
}
