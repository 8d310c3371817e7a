package io.mkey4j.ksm.internal.settings;

import io.mkey4j.verbs.internal.util.Text;

/** A name and a value as they were written, and where. */
public record Assignment(String name, String text, String source) {
  public Assignment {
    source = Text.oneLine(source);
  }
}
