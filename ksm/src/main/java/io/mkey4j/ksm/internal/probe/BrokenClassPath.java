package io.mkey4j.ksm.internal.probe;

import io.mkey4j.ksm.Probe;
import java.util.List;

/** The probe of a process in which our own classes cannot load. It uses no other library. */
public record BrokenClassPath(LinkageError error) implements Probe {
  @Override
  public boolean usable() {
    return false;
  }

  @Override
  public boolean connects() {
    return false;
  }

  @Override
  public String explain() {
    return "mkey4j cannot start ("
        + error
        + "): it needs JNA 5.12 or later and the SLF4J API 1.7 or later, in the class loader that"
        + " has it or in a parent";
  }

  @Override
  public List<Device> devices() {
    return List.of();
  }
}
